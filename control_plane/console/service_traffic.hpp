#pragma once

// The answer to GET /internal/traffic, which is made in two steps.

#include "control_plane/console/fleet_query.hpp"
#include "control_plane/nginx/health_report.hpp"

namespace headgate {

// The first services whose names hold `search`, without their traffic: one of just that name, those
// with `problems`, and then the others by name.
Json choose_services(const Catalog& catalog, const std::string& search, const Json& problems,
                     const HealthReport& health);

// What to ask nginx on every node.
std::string traffic_question(const Json& page);

void add_traffic(Json& page, const FleetQuery::Answers& answers);

}  // namespace headgate

#pragma once

// Failures and refusals of requests, and other problems. Between nodes each is an object as
// ngx_module/metrics/incident_table.hpp lists it.

#include "control_plane/console/fleet_query.hpp"

namespace headgate {

// Blocks. An array of what nginx's `$headgate_activity` says, or null if it does not answer.
Json ask_for_activity(const Site& site, const std::string& question);

// Of the nodes' arrays, one `Incident` of admin.openapi.yaml for each cause, the latest first.
Json merge_incidents(const FleetQuery::Answers& answers);

// The same, without what is no problem, and the most pressing first.
Json merge_problems(const FleetQuery::Answers& answers);

}  // namespace headgate

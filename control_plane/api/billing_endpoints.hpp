#pragma once

#include "control_plane/api/health_endpoints.hpp"
#include "control_plane/billing/billing.hpp"

namespace headgate {

void add_billing_endpoints(AdminApi& api, const Node& node);

std::vector<Metric> billing_metrics(const billing::Billing::Figures& figures);

}  // namespace headgate

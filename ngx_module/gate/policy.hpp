#pragma once

#include "ngx_module/gate/request_context.hpp"
#include "shared/routing/route.hpp"

namespace headgate {

// Several while a service's instances disagree. The caller has to meet them all.
struct RequirementList {
    const routing::Requirement* requirement;
    const RequirementList* next;
};

// A request's place among its service's open requests.
class OpenRequestPlace {
public:
    // False if the service has all that it may have. A request takes only one.
    virtual bool take_place() = 0;

protected:
    ~OpenRequestPlace() = default;
};

// What a route asks of a request. In a location with `headgate_router`, this takes the place of
// `headgate_auth`, `headgate_limit`, `headgate_usage` and `headgate_adaptive`.
struct RoutePolicy {
    std::string_view service;
    routing::Auth auth = routing::Auth::optional;
    Tokens cost = 1;
    bool shadow = false;
    const PlanConfig* own_limits = nullptr;
    const AdaptiveSettings* adaptive = nullptr;
    CostSource cost_source = CostSource::fixed;
    Refusal refusal = Refusal::none;  // the service can take no request now
    const RequirementList* requirements = nullptr;
    OpenRequestPlace* place = nullptr;  // null if the cache may answer
};

// Before the gate. The policy lives as long as the request.
void set_route_policy(ngx_http_request_t* r, const RoutePolicy& policy);

}  // namespace headgate

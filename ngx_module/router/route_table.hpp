#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ngx_module/nginx/nginx.hpp"
#include "shared/routing/router.hpp"

namespace headgate::gateway {

// An `upstream` block that routes lead to.
struct Service {
    std::string name;
    std::string location;  // the internal location that proxies for it
    std::string host;      // for the Host header
    std::string latency;   // this and the next are for `headgate_adaptive`
    std::string errors;
    ngx_msec_t timeout = 0;
    off_t max_body_bytes = 0;
    ngx_http_upstream_srv_conf_t* upstream = nullptr;
    std::map<std::string, std::string, std::less<>> tls_names;  // by the server's address
};

// What becomes of a request. Routes of one service with the same terms share a target.
struct Target {
    const Service* service = nullptr;
    std::string cost = "1";
    std::string auth = "optional";
    std::size_t strip_prefix = 0;
    std::string plan{exempt_plan};  // of the route's own limits
    std::string shadow;
    time_t cache_seconds = 0;
    std::string cache_location;  // in place of the service's, for requests that may use the cache
};

// The routes of one configuration, filled by the directives below, which throw InvalidInput.
struct RouteTable {
    routing::Router router;
    std::deque<Service> services;
    std::vector<Target> targets;
    std::unordered_map<std::string, std::size_t> targets_by_terms;  // of the last service
    ngx_int_t state_variable = 0;
    bool in_use = false;  // if not, requests pass no hook of the router's
};

// headgate_service NAME location=URI host=HOST timeout=DURATION max_body=BYTES
void read_service(ngx_conf_t* cf, RouteTable& table);

// Once all are read: what nginx does for the upstreams on its own list.
void init_services(ngx_conf_t* cf, RouteTable& table);

// headgate_tls_name ADDRESS NAME
void read_tls_name(ngx_conf_t* cf, RouteTable& table);

// headgate_route PATTERN [methods=A,B] [cost=N] [auth=required|ignored] [strip=N] [plan=PLAN]
//                [shadow=on] [cache=SECONDS location=URI]
void read_route(ngx_conf_t* cf, RouteTable& table);

}  // namespace headgate::gateway

#pragma once

// The router's part in caching a route's answers. nginx's proxy cache does the rest.

#include <string>

#include "ngx_module/nginx/nginx.hpp"
#include "shared/routing/route.hpp"

namespace headgate::gateway {

// A GET or HEAD on a route that caches, with no body and no upgrade.
bool may_use_cache(ngx_http_request_t* r, const routing::Route& route);

// Covers the path, the query and the headers. So whatever a service tells its callers apart by, a
// cookie or a token of its own, they get separate answers, and no secret is written to disk.
std::string request_digest(ngx_http_request_t* r, const routing::Route& route);

// Once the service's headers are read. They can shorten the route's time, or forbid caching.
void set_time_in_cache(ngx_http_request_t* r, const routing::Route& route);

}  // namespace headgate::gateway

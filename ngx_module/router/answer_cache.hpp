#pragma once

// The router's part in caching a route's answers, by RFC 9111. nginx's proxy cache does the rest.

#include <string>

#include "ngx_module/nginx/nginx.hpp"
#include "shared/routing/route.hpp"

namespace headgate::gateway {

// A GET or HEAD on a route that caches, with no body, no upgrade and no `no-store`.
bool may_use_cache(ngx_http_request_t* r, const routing::Route& route);

// Whether the caller wants the service's answer, which then replaces the cached one.
bool asks_for_fresh_answer(ngx_http_request_t* r, const routing::Route& route);

// Covers the scheme, the URL and the headers. So whatever a service tells its callers apart by, a
// cookie or a token of its own, they get separate answers, and no secret is written to disk.
std::string request_digest(ngx_http_request_t* r, const routing::Route& route);

// Once the service's headers are read. They can shorten the route's time, or forbid caching.
void set_time_in_cache(ngx_http_request_t* r, const routing::Route& route);

// For an answer from the cache.
void set_age(ngx_http_request_t* r);

// For a request that may have changed `path`, and what its reply's Location names. On every node.
void outdate_answers(ngx_http_request_t* r, std::string_view path, std::string_view host);

}  // namespace headgate::gateway

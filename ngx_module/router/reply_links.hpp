#pragma once

#include "ngx_module/nginx/nginx.hpp"
#include "shared/routing/upstream_config.hpp"

namespace headgate::gateway {

// Makes the redirects, links and cookies in a service's reply lead back through the gateway.
// `prefix` is what the route took off the path. Throws std::bad_alloc.
void rewrite_reply_links(ngx_http_request_t* r, const routing::ServiceConfig& service,
                         std::string_view host_name, std::string_view prefix);

}  // namespace headgate::gateway

#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::gateway {

// The caller's X-Request-Id if it is fit for a log, and otherwise a new one. nginx's own
// $request_id draws on OpenSSL, which takes longer than all of the limiter.
std::string_view request_id(ngx_http_request_t* r);

}  // namespace headgate::gateway

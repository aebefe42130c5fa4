#pragma once

#include <optional>
#include <string>

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::gateway {

// The method, in capitals, that a service may take in place of the request's own: from an override
// header, or from `_method` in a POST's query. It is empty if these name several, or something that
// cannot be routed. Call it after `fold_underscores`. It drops a header that was spelt with '_'.
std::optional<std::string> overriding_method(ngx_http_request_t* r);

}  // namespace headgate::gateway

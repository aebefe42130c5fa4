#pragma once

#include "ngx_module/http/form_scanner.hpp"
#include "ngx_module/nginx/nginx.hpp"

namespace headgate::gateway {

// The method, in capitals, that a service may take in place of the request's own: from an override
// header, or from `_method` in a POST's query. It is empty if these name several, or something that
// cannot be routed. Call it after `fold_underscores`. It drops a header that was spelt with '_'.
http::NamedMethod overriding_method(ngx_http_request_t* r);

// For the body of a POST, in the request's pool. Null unless a service may take it for a form.
http::FormScanner* scanner_for_form(ngx_http_request_t* r);

}  // namespace headgate::gateway

#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::gateway {

// Many servers read '_' in a header's name as '-'. After this so does `proxy_set_header`, which
// then replaces every spelling of the headers that it sets. Others go on as they were sent.
void fold_underscores(ngx_http_request_t* r);

}  // namespace headgate::gateway

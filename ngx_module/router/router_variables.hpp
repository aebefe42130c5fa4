#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::gateway {

// Those that the generated config uses. Throws std::bad_alloc.
void add_router_variables(ngx_conf_t* cf);

}  // namespace headgate::gateway

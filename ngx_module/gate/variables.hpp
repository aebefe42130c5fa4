#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate {

// Adds the $headgate_ variables of docs/directives.md.
void add_variables(ngx_conf_t* cf);

}  // namespace headgate

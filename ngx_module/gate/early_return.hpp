#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate {

// `return` answers in the rewrite phase, before any limiter runs. This sends each `return` of the
// block that is being merged through the gate first.
void guard_returns(ngx_conf_t* cf);

}  // namespace headgate

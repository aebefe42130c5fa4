#pragma once

#include "ngx_module/nginx/nginx.hpp"

namespace headgate {

// Takes a request through the gate: who is calling, may they, and what is it billed as. Returns
//   NGX_DECLINED  it may go on;
//   NGX_DONE      it is parked, and comes here again;
//   anything else it has been turned away: finalize it with this.
// A request is charged once, however often it comes here.
ngx_int_t pass_gate(ngx_http_request_t* r) noexcept;

// Makes the gate the last handler of the preaccess phase: after `realip` has set the address, and
// out of reach of `satisfy any`.
void install_gate(ngx_conf_t* cf);

}  // namespace headgate

#pragma once

// The step after the reply. A request is charged and metered before it is served; here it gets
// that back if it was not served, and a reserve becomes the cost that its reply reported.
//
// It runs before the caller can see the reply's end, so the caller's next request finds the result.

#include "ngx_module/gate/request_context.hpp"

namespace headgate {

// At most once has any effect.
[[gnu::noinline]] void settle_request(RequestContext& ctx, const Settlement& settlement,
                                      bool is_error = false);

[[gnu::noinline]] void settle_by_header(RequestContext& ctx);
[[gnu::noinline]] void settle_at_end(RequestContext& ctx) noexcept;

// Most requests are served at a fixed cost, and have nothing to settle.
inline bool may_need_settling(const RequestContext& ctx) {
    return ctx.request->headers_out.status >= NGX_HTTP_INTERNAL_SERVER_ERROR ||
           ctx.access != Access::granted || ctx.refusal != Refusal::none ||
           ctx.cost_source != CostSource::fixed || ctx.decision.holds_reservations;
}

// When the gate has let the request go on to nginx's access phase.
inline void note_access_check(RequestContext& ctx) {
    ctx.access = ctx.access == Access::granted ? Access::pending : Access::denied;
}

// Adds the handler that sees a request come out of that phase.
void install_access_witness(ngx_conf_t* cf);

}  // namespace headgate

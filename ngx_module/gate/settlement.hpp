#pragma once

// The step after the reply. A request is charged and metered before it is served; here it gets
// that back if it was not served, and a reserve becomes the cost that its reply reported.
//
// It runs before the caller can see the reply's end, so the caller's next request finds the result.

#include "ngx_module/gate/passage.hpp"

namespace headgate {

// At most once has any effect.
[[gnu::noinline]] void settle_request(Passage& passage, const Settlement& settlement,
                                      bool is_error = false);

[[gnu::noinline]] void settle_by_header(Passage& passage);
[[gnu::noinline]] void settle_at_end(Passage& passage) noexcept;

// Most requests are served at a fixed cost, and have nothing to settle.
inline bool may_need_settling(const Passage& passage) {
    return passage.request->headers_out.status >= NGX_HTTP_INTERNAL_SERVER_ERROR ||
           passage.access != Access::granted || passage.refusal != Refusal::none ||
           passage.cost_source != CostSource::fixed || passage.decision.holds_reservations;
}

// When the gate has let the request go on to nginx's access phase.
inline void note_access_check(Passage& passage) {
    passage.access = passage.access == Access::granted ? Access::pending : Access::denied;
}

// Adds the handler that sees a request come out of that phase.
void install_access_witness(ngx_conf_t* cf);

}  // namespace headgate

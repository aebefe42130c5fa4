#include "ngx_module/gate/settlement.hpp"

#include "ngx_module/gate/metering.hpp"
#include "ngx_module/gate/reported_cost.hpp"
#include "ngx_module/gate/worker.hpp"
#include "ngx_module/nginx/boundary.hpp"

namespace headgate {
namespace {

[[gnu::hot]] ngx_int_t on_access_granted(ngx_http_request_t* r) noexcept {
    if (Passage* passage = r == r->main ? Passage::find(r) : nullptr;
        passage != nullptr && passage->access == Access::pending) {
        passage->access = Access::granted;
    }
    return NGX_DECLINED;
}

// An `error_page` may take a request that was turned away to a service after all.
bool was_turned_away(const Passage& passage) {
    const ngx_http_request_t* r = passage.request;
    const bool is_served_anyway =
        r->upstream != nullptr && r->headers_out.status < NGX_HTTP_BAD_REQUEST;
    return passage.refusal != Refusal::none || (passage.limited && !passage.concluded) ||
           (passage.access != Access::granted && !is_served_anyway);
}

// Returns whether it was not served.
bool settle_if_unserved(Passage& passage) {
    const bool failed = passage.request->headers_out.status >= NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (!failed && !was_turned_away(passage)) {
        return false;
    }
    settle_request(passage, {.served = false}, failed);
    return true;
}

void count_report(Passage& passage, std::optional<Tokens> reported) {
    Metrics::Shard& metrics = passage.worker.metrics();
    metrics.add(reported ? Count::costs_reported : Count::costs_unreported);
    if (reported > passage.reserve) {
        metrics.add(Count::costs_over_reserve);
    }
}

}  // namespace

void settle_request(Passage& passage, const Settlement& settlement, bool is_error) {
    if (std::exchange(passage.settled, true)) {
        return;
    }
    Decision& decision = passage.decision;
    if (decision.holds_reservations || (decision.has_spends && !settlement.served)) {
        passage.worker.limiter().settle(passage.charges, settlement, decision.status, nginx_now());
    }
    if (passage.metered) {
        settle_usage(passage, settlement, is_error);
    }
    if (settlement.served && passage.cost_source != CostSource::fixed) {
        count_report(passage, settlement.reported);
    }
}

void settle_by_header(Passage& passage) {
    const bool is_unserved = settle_if_unserved(passage);
    if (passage.cost_source == CostSource::fixed) {
        return;
    }
    const std::optional<Tokens> in_header = take_cost_header(passage.request);
    if (passage.cost_source == CostSource::header) {
        settle_request(passage, {.reported = in_header});
    } else if (!is_unserved) {
        watch_reply_body(passage);
    }
}

// Credits at a fixed cost wait until here, so that a crash cannot charge for a reply that was never
// sent.
void settle_at_end(Passage& passage) noexcept {
    guarded(ngx_cycle->log, [&] {
        if (!passage.settled && !settle_if_unserved(passage)) {
            settle_request(passage, {});
        }
    });
}

void install_access_witness(ngx_conf_t* cf) {
    // The last to be added runs first, and so before `try_files` can redirect.
    ngx_array_t& handlers = core_config(cf)->phases[NGX_HTTP_PRECONTENT_PHASE].handlers;
    auto* handler = static_cast<ngx_http_handler_pt*>(ngx_array_push(&handlers));
    if (handler == nullptr) {
        throw std::bad_alloc();
    }
    *handler = on_access_granted;
}

}  // namespace headgate

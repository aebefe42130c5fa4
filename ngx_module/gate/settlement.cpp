#include "ngx_module/gate/settlement.hpp"

#include "ngx_module/gate/metering.hpp"
#include "ngx_module/gate/reported_cost.hpp"
#include "ngx_module/gate/worker.hpp"
#include "ngx_module/nginx/boundary.hpp"

namespace headgate {
namespace {

[[gnu::hot]] ngx_int_t on_access_granted(ngx_http_request_t* r) noexcept {
    if (RequestContext* ctx = r == r->main ? RequestContext::find(r) : nullptr;
        ctx != nullptr && ctx->access == Access::pending) {
        ctx->access = Access::granted;
    }
    return NGX_DECLINED;
}

// An `error_page` may take a request that was turned away to a service after all.
bool was_turned_away(const RequestContext& ctx) {
    const ngx_http_request_t* r = ctx.request;
    const bool is_served_anyway =
        r->upstream != nullptr && r->headers_out.status < NGX_HTTP_BAD_REQUEST;
    return ctx.refusal != Refusal::none || (ctx.limited && !ctx.concluded) ||
           (ctx.access != Access::granted && !is_served_anyway);
}

// Returns whether it was not served.
bool settle_if_unserved(RequestContext& ctx) {
    const bool failed = ctx.request->headers_out.status >= NGX_HTTP_INTERNAL_SERVER_ERROR;
    if (!failed && !was_turned_away(ctx)) {
        return false;
    }
    settle_request(ctx, {.served = false}, failed);
    return true;
}

void count_report(RequestContext& ctx, std::optional<Tokens> reported) {
    Metrics::Shard& metrics = ctx.worker.metrics();
    metrics.add(reported ? Count::costs_reported : Count::costs_unreported);
    if (reported > ctx.reserve) {
        metrics.add(Count::costs_over_reserve);
    }
}

}  // namespace

void settle_request(RequestContext& ctx, const Settlement& settlement, bool is_error) {
    if (std::exchange(ctx.settled, true)) {
        return;
    }
    Decision& decision = ctx.decision;
    if (decision.holds_reservations || (decision.has_spends && !settlement.served)) {
        ctx.worker.limiter().settle(ctx.charges, settlement, decision.status, nginx_now());
    }
    if (ctx.metered) {
        settle_usage(ctx, settlement, is_error);
    }
    if (settlement.served && ctx.cost_source != CostSource::fixed) {
        count_report(ctx, settlement.reported);
    }
}

void settle_by_header(RequestContext& ctx) {
    const bool is_unserved = settle_if_unserved(ctx);
    if (ctx.cost_source == CostSource::fixed) {
        return;
    }
    const std::optional<Tokens> in_header = take_cost_header(ctx.request);
    if (ctx.cost_source == CostSource::header && (in_header || !may_have_trailers(ctx.request))) {
        settle_request(ctx, {.reported = in_header});
    } else if (!is_unserved) {
        watch_reply_body(ctx);
    }
}

// Credits at a fixed cost wait until here, so that a crash cannot charge for a reply that was never
// sent.
void settle_at_end(RequestContext& ctx) noexcept {
    guarded(ngx_cycle->log, [&] {
        if (!ctx.settled && !settle_if_unserved(ctx)) {
            settle_request(ctx, {});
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

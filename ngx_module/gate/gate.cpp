#include "ngx_module/gate/gate.hpp"

#include <array>
#include <stdexcept>

#include "ngx_module/gate/charges.hpp"
#include "ngx_module/gate/identify.hpp"
#include "ngx_module/gate/metering.hpp"
#include "ngx_module/gate/passage.hpp"
#include "ngx_module/gate/problem.hpp"
#include "ngx_module/gate/reported_cost.hpp"
#include "ngx_module/gate/settlement.hpp"
#include "ngx_module/gate/shedding.hpp"
#include "ngx_module/gate/worker.hpp"
#include "ngx_module/nginx/boundary.hpp"
#include "ngx_module/nginx/internals.hpp"

namespace headgate {
namespace {

Refusal refusal_for(const Decision& decision) {
    switch (decision.verdict) {
        case Verdict::refused:
            return decision.status.counter->limit.kind == LimitKind::credits ? Refusal::no_credit
                                                                             : Refusal::over_limit;
        case Verdict::impossible: return Refusal::impossible_cost;
        case Verdict::unavailable: return Refusal::unavailable;
        case Verdict::zone_full: return Refusal::zone_full;
        default: return Refusal::none;
    }
}

// Returns false if the request has to wait.
template <typename Rules>
bool apply_limits(Passage& passage, const Rules& rules) {
    if (passage.refusal != Refusal::none || passage.limited) {
        return true;
    }
    ChargeList list;
    const std::span<Charge> charges = list.gather(passage, rules);
    if (charges.empty()) {
        return true;
    }
    Limiter& limiter = passage.worker.limiter();
    const Now now = nginx_now();
    passage.limited = true;
    new (&passage.decision) Decision(limiter.admit(charges, passage.arrival, now));  // no copy

    const Decision& decision = passage.decision;
    const bool waits = decision.verdict == Verdict::waiting;
    if (waits || decision.holds_slots || decision.has_spends || decision.holds_reservations) {
        passage.charges = keep_charges(passage.request->pool, charges);
    }
    if (waits) {
        passage.park();
        limiter.park(passage, passage.charges, passage.arrival, now);
    }
    return !waits;
}

void count(Passage& passage) {
    Metrics::Shard& metrics = passage.worker.metrics();
    if (!std::exchange(passage.counted, true)) {
        metrics.add(passage.waited ? Count::decided_after_redis : Count::decided_locally);
    }
    if (passage.refusal != Refusal::none && !spares_service(passage.refusal)) {
        const ngx_uint_t status = status_of(passage.refusal);
        metrics.add(status == NGX_HTTP_TOO_MANY_REQUESTS || status == payment_required
                        ? Count::denied
                    : status >= NGX_HTTP_INTERNAL_SERVER_ERROR ? Count::failed
                                                               : Count::unauthorized);
    }
}

void conclude_limits(Passage& passage) {
    const Decision& decision = passage.decision;
    passage.concluded = true;
    passage.refusal = refusal_for(decision);
    passage.retry_after = decision.status.until_affordable;
    passage.ietf_headers = location_config(passage.request).ietf_headers != 0;
    if (decision.from_share) {
        passage.worker.metrics().add(Count::decided_in_outage);
    }
    if (decision.verdict == Verdict::allowed && (decision.shadow_verdict == Verdict::refused ||
                                                 decision.shadow_verdict == Verdict::impossible)) {
        passage.worker.metrics().add(Count::shadow_denied);
    }
}

// An `error_page` of a refusal may show a file. It must not be a way round the gate, to a service
// or to the file that the caller asked for.
[[gnu::noinline]] ngx_int_t visit_error_page(Passage& passage) {
    ngx_http_request_t* r = passage.request;
    const auto* core = core_location(r);
    const bool serves_the_request =
        core->handler != nullptr || (core->named && r->err_status < NGX_HTTP_BAD_REQUEST);
    return serves_the_request ? send_own_problem(passage) : NGX_DECLINED;
}

// Both return false if the request has to wait.
bool apply_terms(Passage& passage, const LocationConfig& location) {
    if (location.auth != nullptr && !identify(passage, *location.auth)) {
        return false;
    }
    if (location.adaptive != nullptr) [[unlikely]] {
        protect_service(passage, location);
    }
    if (passage.identity != nullptr) {
        prepare_usage(passage, location.usage);
    }
    return location.rules == nullptr || apply_limits(passage, *location.rules);
}

AuthRule rule_for(routing::Auth auth) {
    return {Value(name_of(auth)), std::nullopt};
}

const std::array route_auth_rules{rule_for(routing::Auth::optional),
                                  rule_for(routing::Auth::required),
                                  rule_for(routing::Auth::ignored)};

bool apply_terms(Passage& passage, const RoutePolicy& policy) {
    if (!identify(passage, route_auth_rules[static_cast<std::size_t>(policy.auth)])) {
        return false;
    }
    for (const auto* each = policy.requirements; each != nullptr; each = each->next) {
        authorize(passage, *each->requirement);
    }
    if (passage.refusal == Refusal::none) {
        passage.refusal = policy.refusal;
    }
    // Not before: a caller whose key is still being looked up must crowd nobody out.
    if (passage.refusal == Refusal::none && policy.place != nullptr &&
        !policy.place->take_place()) {
        passage.refusal = Refusal::service_full;
    }
    if (policy.adaptive != nullptr) [[unlikely]] {
        protect_service(passage, policy.service, *policy.adaptive);
    }
    const UsageRule usage{Value(policy.service), {policy.cost, std::nullopt, policy.cost_source}};
    prepare_usage(passage, &usage);
    return apply_limits(passage, policy);
}

Passage& start_passage(ngx_http_request_t* r) {
    Worker* worker = main_config(r).worker;
    if (worker == nullptr) {
        throw std::logic_error("a reload needs \"master_process on\"");
    }
    return Passage::start(r, *worker);
}

ngx_int_t go_through(ngx_http_request_t* r, const LocationConfig& location) {
    Passage* known = Passage::find(r);
    if (known != nullptr && known->refusal != Refusal::none) {
        return visit_error_page(*known);
    }
    Passage& passage = known != nullptr ? *known : start_passage(r);
    if (!(location.routed && passage.policy != nullptr ? apply_terms(passage, *passage.policy)
                                                       : apply_terms(passage, location))) {
        return NGX_DONE;
    }
    if (passage.limited && !passage.concluded) {
        conclude_limits(passage);
    }
    if (passage.identity != nullptr) {
        record_usage(passage);
    }
    if (passage.limited || passage.identity != nullptr || passage.refusal != Refusal::none) {
        count(passage);
    }
    if (passage.refusal == Refusal::none) {
        if (passage.cost_source != CostSource::fixed) [[unlikely]] {
            announce_reserve(passage);
        }
        return NGX_DECLINED;
    }
    if (passage.identity != nullptr) {
        note_refusal(passage);
    }
    passage.worker.refusals().note(passage);
    return send_problem(passage);
}

[[gnu::hot]] ngx_int_t gate_handler(ngx_http_request_t* r) noexcept {
    const ngx_int_t result = pass_gate(r);
    if (Passage* passage = result == NGX_DECLINED && r == r->main ? Passage::find(r) : nullptr) {
        note_access_check(*passage);
    }
    if (result == NGX_DECLINED || result == NGX_DONE) {
        return result;
    }
    ngx_http_finalize_request(r, result);
    return NGX_DONE;
}

}  // namespace

// Flattened, because calls were a third of the hot path. What is off that path is marked noinline.
[[gnu::hot, gnu::flatten]] ngx_int_t pass_gate(ngx_http_request_t* r) noexcept {
    const LocationConfig& location = location_config(r);
    if (!location.has_gate || r != r->main) {
        return NGX_DECLINED;
    }
    return guarded(r->connection->log, ngx_int_t{NGX_ERROR},
                   [&] { return go_through(r, location); });
}

void install_gate(ngx_conf_t* cf) {
    internals::add_last_handler(cf, NGX_HTTP_PREACCESS_PHASE, gate_handler);
    install_access_witness(cf);
}

void set_route_policy(ngx_http_request_t* r, const RoutePolicy& policy) {
    Passage* known = Passage::find(r);
    (known != nullptr ? *known : start_passage(r)).policy = &policy;
}

}  // namespace headgate

#include "ngx_module/gate/metering.hpp"

#include "ngx_module/gate/charges.hpp"
#include "ngx_module/gate/worker.hpp"

namespace headgate {
namespace {

[[gnu::noinline]] void refuse_for_full_ledger(Passage& passage) {
    passage.refusal = Refusal::unavailable;
    passage.worker.complain(
        "refused a request: the usage ledger is full until Redis takes it; headgate_zone sizes it");
}

Tokens units_at_admission(const Identity& identity) {
    return identity.units_are_reserve ? 0 : identity.units;
}

[[gnu::noinline]] void take_usage_back(Passage& passage) {
    const Identity& identity = *passage.identity;
    passage.metered =
        !passage.worker.usage().add(identity.usage_row, {-1, -units_at_admission(identity)});
}

}  // namespace

void prepare_usage(Passage& passage, const UsageRule* rule) {
    // Until it has been limited, a later location may still refuse it or name another service.
    if (passage.metered && !passage.limited) {
        take_usage_back(passage);
    }
    Identity& identity = *passage.identity;
    if (rule == nullptr || passage.metered || passage.refusal != Refusal::none ||
        identity.consumer().empty()) {
        return;
    }
    const auto service = rule->service.of(passage.request);
    if (service.empty() || service == "off") {
        return;
    }
    identity.units = cost_of(passage, rule->cost);
    identity.units_are_reserve = note_reserve(passage, rule->cost.source, identity.units);
    identity.usage_row = {identity.consumer(), service, identity.plan->plan.name,
                          &identity.answer.key_id, usage::day_of(nginx_now().wall)};
    // After a wait for Redis the limits have been charged, and `record_usage` decides.
    if (!passage.worker.usage().prepare(identity.usage_row) && !passage.limited) {
        refuse_for_full_ledger(passage);
    }
}

void record_usage(Passage& passage) {
    const Identity& identity = *passage.identity;
    if (passage.metered || passage.refusal != Refusal::none || identity.usage_row.service.empty()) {
        return;
    }
    passage.metered =
        passage.worker.usage().add(identity.usage_row, {1, units_at_admission(identity)});
    if (!passage.metered) {
        refuse_for_full_ledger(passage);
    }
}

void settle_usage(Passage& passage, const Settlement& settlement, bool is_error) {
    const Identity& identity = *passage.identity;
    if (settlement.served && !identity.units_are_reserve) {
        return;
    }
    const usage::Change change =
        settlement.served ? usage::Change{0, settlement.reported.value_or(identity.units)}
                          : usage::Change{-1, -units_at_admission(identity), is_error ? 1U : 0U};
    if (!passage.worker.usage().add(identity.usage_row, change)) {
        passage.worker.complain("a request's usage could not be settled: the usage ledger is full");
    }
}

}  // namespace headgate

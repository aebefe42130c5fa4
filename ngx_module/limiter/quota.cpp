#include "ngx_module/limiter/quota.hpp"

#include <utility>

#include "shared/limits/month.hpp"

namespace headgate {
namespace {

Tokens standing_tokens(const Limit& limit, Tokens unit) {
    const Tokens tokens = std::min(limit.capacity / 1000, max_cost);
    return tokens - (tokens % unit);
}

Refunds report_refunds(QuotaLease& quota) {
    quota.refund_total += std::exchange(quota.unsent_refund, 0);
    return {quota.window, quota.refund_total, std::exchange(quota.fresh_refund, 0)};
}

}  // namespace

Millis calendar_window_end(LimitKind kind, Millis wall, std::uint8_t first_day) {
    return kind == LimitKind::daily_quota ? wall - (wall % day_ms) + day_ms
                                          : billing_month(wall, first_day).end;
}

Limit Quota::share_of(const Limit& limit, Tokens nodes) {
    Limit share = limit;
    share.amount = share.capacity = std::max<Tokens>(limit.capacity / nodes, 1);
    return share;
}

LimitStatus Quota::refusal(const Ledger& ledger, Tokens cost, const Zone::Access& zone) {
    // The meter of a lease is on the node's own clock, and only Redis starts its windows.
    const Millis now = ledger.entry.kind == EntryKind::leased ? zone.now : advance(ledger, zone);
    return refusal_by_meter(ledger, cost, now, zone);
}

void Quota::start_share(const Ledger& share, const Entry& leased, const Zone::Access& zone) {
    if (leased.meter.mark <= zone.now) {
        return;
    }
    advance(share, zone);
    charge_share(share, leased.meter);
    if (share.limit.kind == LimitKind::quota) {
        share.entry.meter.mark = leased.meter.mark;
    }
}

void Quota::overdraw(Entry& entry, const Limit& /*limit*/, Tokens cost, Millis /*now*/) {
    entry.lease.overdraft += static_cast<std::uint32_t>(cost);
    entry.lease.spent_total += static_cast<std::uint32_t>(cost);
}

bool Quota::refund(Entry& entry, Tokens cost, bool reusable) {
    QuotaLease& quota = entry.lease.quota;
    entry.meter.debt = std::max<Tokens>(entry.meter.debt - cost, 0);
    const auto refund =
        static_cast<std::uint32_t>(std::min(cost, most_unreported - quota.unsent_refund));
    // Tokens that went round without end would wrap the totals before Redis heard of them.
    if (reusable && quota.unsent_refund < max_cost) {
        entry.lease.tokens = as_lease_tokens(Tokens{entry.lease.tokens} + refund);
    } else {
        quota.fresh_refund += refund;
        entry.lease.unleased = as_lease_tokens(most_lease_tokens);
    }
    return std::exchange(quota.unsent_refund, quota.unsent_refund + refund) == 0;
}

void Quota::prepare(Entry& entry, const SyncTask& task, const SyncOffer& offer,
                    SyncRequest& request, const Zone::Access& zone) {
    report_tokens(entry.lease, request);
    request.refunds = report_refunds(entry.lease.quota);
    request.flooded = false;
    const Tokens standing = standing_tokens(task.limit, task.unit);
    const Tokens demand = demand_for(entry.lease, task, offer);
    const bool is_busy = entry.lease.demand > static_cast<float>(standing);
    if (offer.term != 0 && standing > 0 && (!is_busy || task.purpose == Purpose::stand)) {
        request.term = offer.term;
        request.spare = standing;
    } else if (demand > 0) {
        request.spare = std::max(demand, standing);
    }
    // What is left of a quota is worth remembering through an outage.
    entry.keep_until = std::max(entry.keep_until, zone.now + day_ms);
}

void Quota::absorb(Entry& entry, const SyncRequest& request, const SyncReply& reply, Millis now) {
    absorb_tokens(entry, request, reply, now);
    QuotaLease& quota = entry.lease.quota;
    if (std::exchange(quota.window, reply.window) != reply.window) {
        quota.unsent_refund = quota.fresh_refund = 0;
    }
    entry.state.tenure = reply.standing ? Tenure::standing : Tenure::brief;
}

Millis Quota::quiet_time(const Entry& entry, const SyncRequest& request, const SyncReply& reply,
                         Millis /*now*/) {
    if (has_news(entry, false)) {
        return 0;
    }
    return std::min(reply.window_left, reply.others_may_return ? longest_pause : request.life);
}

bool Quota::can_stand(const Limit& limit, Tokens unit, std::int64_t /*nodes*/) {
    return standing_tokens(limit, unit) > 0;
}

}  // namespace headgate

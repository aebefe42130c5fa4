#include "ngx_module/limiter/lease.hpp"

#include <algorithm>

#include "ngx_module/limiter/packed_limit.hpp"

namespace headgate {
namespace {

// A brief lease is renewed when this part of it is left, and a standing one sooner, so that the
// rest lasts through an outage.
constexpr Tokens renew_brief_at_one_in = 4;
constexpr Tokens renew_standing_at_one_in = 2;

constexpr Millis pause_after_failure = 10;

void expire_by(Lease& lease, Millis time, Millis now) {
    lease.expires =
        Tick(std::clamp(time, now, now + std::max<Millis>(lease.expires.ahead_of(now), 0)));
}

// Reports on its slice, if it had one.
SliceReport give_up(Entry& entry, Millis now) {
    Lease& lease = entry.lease;
    if (entry.state.tenure == Tenure::slice) {
        const SliceReport parting = stop_slice(entry, now);
        lease.asked_at = Tick(now);  // its demand is up to date
        return parting;
    }
    const Tokens given_up = std::max(lease.tokens, 0);
    lease.unleased = as_lease_tokens(lease.unleased + given_up);
    lease.tokens -= static_cast<std::int32_t>(given_up);
    return {};
}

void change_limit(Lease& lease, const Limit& limit, Millis now) {
    cut_to(lease, limit);
    lease.expires = Tick(now);
    lease.unleased = as_lease_tokens(most_lease_tokens);
}

void fade_demand(Lease& lease, Millis life, Millis now) {
    const Millis since_last = -lease.asked_at.ahead_of(now);
    const auto fading =
        static_cast<float>(demand_horizon) / static_cast<float>(demand_horizon + since_last);
    lease.demand = since_last < life ? lease.demand * fading : 0;
}

bool keeps_lease(const Entry& entry, const SyncTask& task, const SyncOffer& offer, Millis now) {
    return task.purpose == Purpose::renew && entry.lease.limit == pack(task.limit) &&
           entry.lease.expires.ahead_of(now) > 0 &&
           (entry.state.tenure == Tenure::brief || offer.term != 0);
}

}  // namespace

bool overdraw(Entry& entry, const Limit& limit, Tokens cost, Millis now) {
    Lease& lease = entry.lease;
    const bool was_settled = lease.overdraft == 0 && slots_in_use_under(lease) == 0;
    if (lease.limit != pack(limit)) {
        give_up(entry, now);
        change_limit(lease, limit, now);
    }
    with_kind(limit, [&](auto kind) { kind.overdraw(entry, limit, cost, now); });
    entry.keep_until = now + day_ms;
    return was_settled;
}

Millis sync_blocked_for(const Entry& entry, const LimiterSettings& settings, Millis now) {
    switch (entry.phase) {
        case SyncPhase::idle: return 0;
        case SyncPhase::in_flight:
            // The claim has a deadline, since its worker may have died.
            return entry.lease.asked_at.ahead_of(now) > -settings.timeout ? 1 : 0;
        default: return std::max<Millis>(entry.lease.quiet_until.ahead_of(now), 0);
    }
}

SyncRequest begin_sync(Entry& entry, const SyncTask& task, SyncOffer offer,
                       const LimiterSettings& settings, const Zone::Access& zone) {
    Lease& lease = entry.lease;
    const Millis now = zone.now;
    const Millis life = settings.lease_life();
    const Fingerprint key = zone.table.key_of(entry);
    offer.term = task.purpose == Purpose::hand_back ? 0 : offer.term;

    SyncRequest request;
    request.limit = task.limit;
    request.holder = {key.tag, static_cast<std::uint32_t>(key.place >> 32U), lease.incarnation};
    request.life = life;
    request.patience = settings.timeout / 2;
    // The request that the last recall was for may have gone long ago.
    request.may_recall =
        entry.phase != SyncPhase::recalling || lease.quiet_until.ahead_of(now) < -request.patience;
    request.flooded = entry.refusing && lease.quiet_until.ahead_of(now) > -2 * longest_pause;
    request.sequence = ++lease.sequence;
    request.unit = task.unit;
    request.need = std::min(task.need, max_cost);
    request.reserved = reserved_in(entry, key, zone);

    const bool keeps = keeps_lease(entry, task, offer, now);
    // From here on `asked_at` no longer tells which term the lease came under.
    const Term& term = zone.header.term;
    const Millis covered_until = term.covers_until(asked_at(entry, now));
    const bool was_standing = entry.state.tenure != Tenure::brief;
    if (was_standing && asked_at(entry, now) < term.trusted_from) {
        expire_by(lease, covered_until, now);
    }
    if (!keeps) {
        request.slice.report = give_up(entry, now);
        entry.state.recalled = false;
    }
    if (lease.limit != pack(task.limit)) {
        change_limit(lease, task.limit, now);
    }
    if (entry.state.tenure != Tenure::slice) {
        fade_demand(lease, life, now);
    }

    with_kind(task.limit, [&](auto kind) { kind.prepare(entry, task, offer, request, zone); });
    // Tokens for waiting requests are spent at once or not at all.
    const bool holds_ahead = request.spare > 0 || request.keep > 0;
    request.lease =
        std::max(request.lease, holds_ahead ? life : settings.timeout + clock_error(life));

    // Redis may make the lease a brief one, and the reply that says so may be lost.
    if (was_standing && entry.state.tenure != Tenure::slice &&
        (request.term == 0 || lease.tokens <= 0)) {
        entry.state.tenure = Tenure::brief;
        expire_by(lease, std::min(covered_until, now + request.lease - clock_error(life)), now);
    }
    // The entry also remembers that the caller has been here.
    entry.keep_until = std::max(entry.keep_until, now + standing_life + life);
    entry.state.pinned |= request.term != 0;
    entry.phase = SyncPhase::in_flight;
    entry.refusing = false;
    lease.asked_at = Tick(now);
    lease.renew_below = {};
    return request;
}

bool is_latest(const Entry& entry, const HolderId& holder, std::uint16_t sequence) {
    return entry.kind == EntryKind::leased && entry.lease.incarnation == holder.incarnation &&
           entry.lease.sequence == sequence;
}

void finish_sync(Entry& entry, const SyncRequest& request, SyncReply reply, Tokens reserved,
                 Millis now) {
    Lease& lease = entry.lease;
    // A share's first request under a new limit has overtaken this sync.
    if (lease.limit != pack(request.limit)) {
        fail_sync(entry, now);
        return;
    }
    // A slice was asked for before any of them began, and they came out of the node's share.
    reply.held -= request.slice.burst == 0 ? reserved : 0;
    if (reserved + request.reserved + request.need + request.spare == 0 &&
        lease.spent_total == request.spent_total) {
        entry.state.reserves = false;
    }
    with_kind(request.limit, [&](auto kind) { kind.absorb(entry, request, reply, now); });
    lease.expires = Tick(asked_at(entry, now) + reply.lease - clock_error(reply.lease));
    entry.state.pinned = reply.standing;
    entry.state.recalled |= reply.recalled;

    const Tokens left_over = lease.tokens - request.need;
    const Tokens one_in = reply.standing ? renew_standing_at_one_in : renew_brief_at_one_in;
    const bool is_worth_renewing = entry.state.tenure == Tenure::slice
                                       ? !entry.state.recalled
                                       : left_over >= request.unit && request.spare > 0;
    if (is_worth_renewing) {
        lease.renew_below =
            RoughCount(static_cast<std::uint32_t>(std::max(request.unit, left_over / one_in)));
    }

    Millis quiet = 0;
    if (reply.ask_again == 0 && (!reply.others_may_return || left_over < 0 || request.flooded)) {
        quiet = with_kind(request.limit,
                          [&](auto kind) { return kind.quiet_time(entry, request, reply, now); });
    }
    entry.phase = reply.ask_again > 0 ? SyncPhase::recalling : SyncPhase::idle;
    lease.unleased = as_lease_tokens(quiet > 0 ? reply.free : most_lease_tokens);
    lease.quiet_until = Tick(now + std::max(quiet, reply.ask_again));
}

void fail_sync(Entry& entry, Millis now) {
    entry.phase = SyncPhase::failed;
    entry.lease.unleased = as_lease_tokens(most_lease_tokens);
    entry.lease.quiet_until = Tick(now + pause_after_failure);
}

}  // namespace headgate

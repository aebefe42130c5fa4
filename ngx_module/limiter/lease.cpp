#include "ngx_module/limiter/lease.hpp"

#include <algorithm>
#include <limits>

#include "ngx_module/limiter/lease_size.hpp"

namespace headgate {
namespace {

// A lease is renewed when this part of it is left.
constexpr Tokens renew_at_one_in = 4;

// A dry bucket is left alone this long, so that a flood draws its tokens in batches.
constexpr Millis longest_pause = 20;
constexpr Millis pause_after_failure = 10;

constexpr Tokens most_tokens = std::numeric_limits<std::int32_t>::max();

// With a whole lease on top, this still fits the 32 bits in which totals are reported.
constexpr Tokens most_overdraft = 2'000'000'000;

std::int32_t as_lease_tokens(Tokens tokens) {
    return static_cast<std::int32_t>(std::clamp(tokens, -most_tokens, most_tokens));
}

// A burst that ends within a pause misses its refill, so that is a slight part of the bucket.
Millis pause_for(const Limit& limit) {
    if (limit.kind != LimitKind::rate) {
        return longest_pause;
    }
    return std::clamp<Millis>(limit.capacity * limit.period / limit.amount / 32, 1, longest_pause);
}

// How long Redis is sure not to have more to give than it had.
Millis quiet_time(const Entry& entry, const SyncRequest& request, const SyncReply& reply,
                  Millis now) {
    const Limit& limit = request.limit;
    const bool left_short = entry.lease.tokens < request.need;
    if (limit.kind == LimitKind::concurrency) {
        // A slot can come free on another node at any moment.
        return !left_short ? 0 : request.flooded ? longest_pause : 1;
    }
    if (reply.others_may_return && !left_short && !request.flooded) {
        return 0;
    }
    Millis quiet = reply.window_left;
    if (limit.kind == LimitKind::rate) {
        const Millis next_token =
            entry.meter.time_until(limit, entry.meter.remaining(limit) + 1, now);
        // What has just emptied the bucket may be a short burst, and over before a whole pause.
        const Millis pause = request.flooded ? pause_for(limit) : (pause_for(limit) + 3) / 4;
        quiet = std::max(next_token + entry.lease.asked_at.ahead_of(now), pause);
    }
    return std::min(quiet, reply.others_may_return ? pause_for(limit) : request.life);
}

}  // namespace

bool can_overdraw(const Entry& entry, const Limit& limit, Tokens cost) {
    return limit.kind == LimitKind::rate || entry.lease.overdraft + cost <= most_overdraft;
}

void overdraw(Entry& entry, const Limit& limit, Tokens cost, Millis now) {
    Lease& lease = entry.lease;
    // Only a rate goes further, and by then it owes more than its bucket holds.
    const auto owed = static_cast<std::uint32_t>(std::min(cost, most_overdraft - lease.overdraft));
    lease.overdraft += owed;
    lease.spent_total += owed;
    lease.spends.add(limit, cost, now);
    entry.keep_until = now + day_ms;
}

void release_leased_slot(Entry& entry) {
    if (entry.lease.overdraft > 0) {
        --entry.lease.overdraft;
        ++entry.lease.tokens;
        --entry.meter.debt;
    }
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

SyncRequest begin_sync(Entry& entry, const Limit& limit, const Errand& errand,
                       const LimiterSettings& settings, Millis now) {
    Lease& lease = entry.lease;
    const Millis life = settings.lease_life();
    const bool slots = limit.kind == LimitKind::concurrency;

    if (errand.purpose != Purpose::renew || lease.expires.ahead_of(now) <= 0) {
        const Tokens given_up = std::max(lease.tokens, 0);
        lease.unleased = as_lease_tokens(lease.unleased + given_up);
        lease.tokens -= static_cast<std::int32_t>(given_up);
    }
    const Tokens spare = spare_for(lease, limit, errand, life, now);
    const bool just_refused =
        entry.refusing && lease.quiet_until.ahead_of(now) > -2 * longest_pause;

    const SyncRequest request{
        .limit = limit,
        .holder = {0, lease.incarnation},
        .life = life,
        // Tokens for waiting requests are spent at once or not at all.
        .lease =
            spare > 0 || slots || lease.tokens > 0 ? life : settings.timeout + clock_error(life),
        .patience = settings.timeout / 2,
        .may_recall = entry.phase != SyncPhase::recalling,
        .flooded = just_refused && errand.purpose == Purpose::serve &&
                   (limit.kind == LimitKind::rate || slots),
        .sequence = ++lease.sequence,
        .spent_total = lease.spent_total,
        .overdraft = lease.overdraft,
        .keep = std::max<Tokens>(lease.tokens + (slots ? Tokens{lease.overdraft} : 0), 0),
        .unit = errand.unit,
        .need = std::min(errand.need, max_cost),
        .spare = spare,
        .spends = lease.spends.take(limit, now),
    };

    if (errand.purpose != Purpose::hand_back) {
        // Slots in use, and what is left of a quota, are worth remembering through an outage.
        const Millis keep = limit.kind == LimitKind::rate ? 3 * life : day_ms;
        entry.keep_until = std::max(entry.keep_until, now + keep);
    }
    entry.phase = SyncPhase::in_flight;
    entry.refusing = false;
    lease.asked_at = Tick(now);
    lease.renew_below = 0;
    return request;
}

bool is_latest(const Entry& entry, const SyncRequest& request) {
    return entry.lease.incarnation == request.holder.incarnation &&
           entry.lease.sequence == request.sequence;
}

void finish_sync(Entry& entry, const SyncRequest& request, const SyncReply& reply, Millis now) {
    Lease& lease = entry.lease;
    const Limit& limit = request.limit;

    Tokens used_since = lease.overdraft;
    if (limit.kind != LimitKind::concurrency) {
        used_since = static_cast<std::uint32_t>(lease.spent_total - request.spent_total);
        lease.overdraft -= static_cast<std::uint32_t>(request.overdraft);
    }
    lease.tokens = as_lease_tokens(reply.held - used_since);
    const Millis sent_at = now + lease.asked_at.ahead_of(now);
    lease.expires = Tick(sent_at + reply.lease - clock_error(reply.lease));
    entry.meter = {reply.owed, now + reply.window_left};
    entry.meter.charge(limit, used_since);

    const Tokens left_over = lease.tokens - request.need;
    if (left_over >= request.unit && request.spare > 0) {
        lease.renew_below = as_lease_tokens(std::max(request.unit, left_over / renew_at_one_in));
    }

    if (reply.ask_again > 0) {
        entry.phase = SyncPhase::recalling;
        lease.unleased = as_lease_tokens(most_tokens);
        lease.quiet_until = Tick(now + reply.ask_again);
        return;
    }
    entry.phase = SyncPhase::idle;
    const Millis quiet = quiet_time(entry, request, reply, now);
    lease.unleased = as_lease_tokens(quiet > 0 ? reply.free : most_tokens);
    lease.quiet_until = Tick(now + quiet);
}

void fail_sync(Entry& entry, Millis now) {
    entry.phase = SyncPhase::failed;
    entry.lease.unleased = as_lease_tokens(most_tokens);
    entry.lease.quiet_until = Tick(now + pause_after_failure);
}

}  // namespace headgate

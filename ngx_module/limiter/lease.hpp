#pragma once

// A node's side of the lease protocol, on one entry, under the zone's lock. lua/lease.lua is the
// other side. An entry gains tokens only from the reply to its latest request.

#include <optional>

#include "ngx_module/limiter/charge.hpp"
#include "shared/limits/sync.hpp"

namespace headgate {

inline Supply lease_supply(const Entry& entry, Tokens cost, Millis arrival, Millis now) {
    const Lease& lease = entry.lease;
    if (lease.tokens >= cost && lease.expires.ahead_of(now) > 0) [[likely]] {
        return Supply::enough;
    }
    // Redis's last word holds for every request that had arrived by `quiet_until`, however long
    // that request has waited for its worker since.
    const bool out_of_reach = cost > Tokens{lease.tokens} + lease.unleased;
    return out_of_reach && lease.quiet_until.ahead_of(arrival) > 0 ? Supply::refused
                                                                   : Supply::unknown;
}

// Returns whether to renew now. It says so once for each lease.
inline bool spend_from_lease(Entry& entry, const Limit& limit, Tokens cost, Millis life,
                             Millis now) {
    Lease& lease = entry.lease;
    lease.tokens -= static_cast<std::int32_t>(cost);
    lease.demand += static_cast<float>(cost);
    if (limit.kind == LimitKind::concurrency) {
        ++lease.overdraft;
    } else {
        lease.spent_total += static_cast<std::uint32_t>(cost);
        lease.spends.add(limit, cost, now);
    }
    // It takes a request to start the renewal. A busy key seldom goes long without one.
    constexpr Tokens busy_requests = 48;
    const Millis margin =
        lease.demand < static_cast<float>(busy_requests * cost) ? life / 4 : life / 8;
    const bool running_out =
        lease.tokens < lease.renew_below || lease.expires.ahead_of(now) < margin;
    if (!running_out || lease.renew_below == 0) [[likely]] {
        return false;
    }
    lease.renew_below = 0;
    return true;
}

// Whether Redis could still be told of that much more.
[[nodiscard]] bool can_overdraw(const Entry& entry, const Limit& limit, Tokens cost);

// Tokens that were spent from the node's share, for Redis to charge when it is back.
void overdraw(Entry& entry, const Limit& limit, Tokens cost, Millis now);

void release_leased_slot(Entry& entry);

enum class Purpose : std::uint8_t {
    hand_back,  // report, and give up what is left
    renew,      // report, and top up
    serve,      // requests wait
};

struct Errand {
    Purpose purpose = Purpose::hand_back;
    Tokens need = 0;
    Tokens unit = 1;
    bool no_spare = false;
};

// How long until the entry may be synced; zero if now. Another worker's claim may end at any
// moment.
Millis sync_blocked_for(const Entry& entry, const LimiterSettings& settings, Millis now);

// Claims the entry. The request lacks only its holder's tag.
SyncRequest begin_sync(Entry& entry, const Limit& limit, const Errand& errand,
                       const LimiterSettings& settings, Millis now);

// Whether `request` is the latest of this very entry.
bool is_latest(const Entry& entry, const SyncRequest& request);

void finish_sync(Entry& entry, const SyncRequest& request, const SyncReply& reply, Millis now);
void fail_sync(Entry& entry, Millis now);

}  // namespace headgate

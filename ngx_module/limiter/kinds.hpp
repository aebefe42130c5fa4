#pragma once

// The kinds of limit. Each is a type with these members, and a script in lua/limits/. The
// functions run under the zone's lock.
//
//     cost_of_failure                    what stays charged of a reserve whose request failed
//     stands_as_slice                    its standing lease refills, and so holds no reservation
//     is_renewed_by_timer                a brief lease has to outlast the requests that use it
//     lost_lease_is_spent                Redis charges what a silent node held
//
//   On a node that counts alone, and within a node's share:
//     share_of(limit, nodes)             one node's part, of at least one token
//     affords(ledger, cost, zone)
//     take(ledger, cost, zone)           after `affords`; gives the caller's status
//     refusal(ledger, cost, zone)
//     start_share(ledger, leased, ...)   from what the fleet had left when Redis last answered
//
//   Under a lease:
//     note_spend(entry, limit, ...)      whether that calls for a sync
//     can_overdraw, overdraw             for what the share admits
//     prepare(entry, task, offer, ...)   what to report, and what to ask for
//     absorb(entry, request, reply)      takes the grant in
//     quiet_time(entry, request, ...)    how long Redis is sure not to have more to give
//     has_news(entry, ...)               whether a lease that has ended is worth a call
//     can_stand(limit, unit, nodes)      whether every node could have a standing lease

#include "ngx_module/limiter/concurrency.hpp"
#include "ngx_module/limiter/credits.hpp"
#include "ngx_module/limiter/quota.hpp"
#include "ngx_module/limiter/rate.hpp"

namespace headgate {

template <typename Use>
[[gnu::always_inline]] inline decltype(auto) with_kind(const Limit& limit, Use use) {
    switch (family_of(limit)) {
        case LimitFamily::rate: return use(Rate{});
        case LimitFamily::quota: return use(Quota{});
        case LimitFamily::credits: return use(Credits{});
        case LimitFamily::concurrency: break;
    }
    return use(Concurrency{});
}

}  // namespace headgate

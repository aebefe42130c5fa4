#pragma once

#include "ngx_module/limiter/quota.hpp"

namespace headgate {

// A prepaid balance: a quota without a window, whose size only Redis knows. Redis gives back what a
// silent node held, so leases are brief, every cost is reserved until its request has been served,
// and no node spends a share in an outage. kinds.hpp explains the members.
struct Credits : Quota {
    static constexpr bool lost_lease_is_spent = false;

    // Time does not help, so this is the refusal to tell of.
    static LimitStatus refusal(const Ledger& ledger, Tokens /*cost*/,
                               const Zone::Access& /*zone*/) {
        return {&ledger.counter, 0, 0, std::numeric_limits<std::int32_t>::max()};
    }

    static bool can_overdraw(const Entry& /*entry*/, Tokens /*cost*/) { return false; }

    static void prepare(Entry& entry, const SyncTask& task, const SyncOffer& offer,
                        SyncRequest& request, const Zone::Access& zone);
    static Millis quiet_time(const Entry& entry, const SyncRequest& request, const SyncReply& reply,
                             Millis now);
    static bool can_stand(const Limit& /*limit*/, Tokens /*unit*/, std::int64_t /*nodes*/) {
        return false;
    }
};

}  // namespace headgate

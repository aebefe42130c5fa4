#include "ngx_module/limiter/credits.hpp"

namespace headgate {

void Credits::prepare(Entry& entry, const SyncTask& task, const SyncOffer& offer,
                      SyncRequest& request, const Zone::Access& zone) {
    report_tokens(entry.lease, request);
    request.flooded = false;
    if (const Tokens demand = demand_for(entry.lease, task, offer); demand > 0) {
        // The meter is empty until Redis has told of a balance.
        const Tokens balance = entry.meter.mark != 0 ? entry.meter.remaining(task.limit) : 0;
        request.spare = std::max(demand, std::min(balance / 1000, max_cost));
    }
    // As long as lua/limits/credits.lua takes a late report.
    entry.keep_until = std::max(entry.keep_until, zone.now + day_ms);
}

Millis Credits::quiet_time(const Entry& /*entry*/, const SyncRequest& request,
                           const SyncReply& reply, Millis /*now*/) {
    return reply.others_may_return ? longest_pause : request.life;
}

}  // namespace headgate

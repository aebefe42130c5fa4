#include "ngx_module/limiter/sync_offer.hpp"

#include "ngx_module/limiter/kinds.hpp"
#include "ngx_module/limiter/packed_limit.hpp"

namespace headgate {
namespace {

// A caller that is seen once leaves nothing in Redis, and callers that anyone can make up leave
// half of the zone to consumers.
bool may_stand(const Entry& entry, const Zone::Access& zone) {
    if (entry.state.pinned) {
        return true;
    }
    const bool is_welcome =
        entry.state.of_consumer ||
        (entry.lease.sequence > 0 && zone.header.sweep.pinned < zone.table.capacity() / 2);
    return is_welcome && zone.table.may_pin(entry, zone.now);
}

}  // namespace

SyncOffer offer_for(const Entry& entry, const Zone::Access& zone) {
    const bool stopping = zone.header.is_stopping();
    // Reservations cannot be held in a slice. Only a rate has the mark before it has a limit.
    const bool needs_tokens =
        entry.state.reserves &&
        (entry.lease.limit == PackedLimit{} ||
         with_kind(limit_of(entry.lease), [](auto kind) { return kind.stands_as_slice; }));
    return {!stopping && !needs_tokens && may_stand(entry, zone)
                ? zone.header.term.current(zone.now)
                : 0,
            zone.header.fleet.nodes, stopping};
}

}  // namespace headgate

#pragma once

// Counting without Redis: on a node that has none, and within a node's share during an outage.
// Everything here runs under the zone's lock.

#include "ngx_module/limiter/charge.hpp"
#include "ngx_module/limiter/zone.hpp"

namespace headgate {

// The end of the UTC day or month that `wall` lies in.
Millis calendar_window_end(LimitKind kind, Millis wall);

// Brings the meter up to the present. Returns the present on the meter's clock: calendar windows
// follow the wall clock, since a deadline on any other would drift off midnight.
inline Millis advance_alone(Entry& entry, const Limit& limit, const Zone::Access& zone) {
    Meter& meter = entry.meter;
    if (limit.kind == LimitKind::rate) {
        meter.refill(limit, zone.now);
        return zone.now;
    }
    const bool calendar = limit.kind != LimitKind::quota;
    const Millis now = calendar ? zone.wall : zone.now;
    if (now >= meter.mark || meter.debt == 0) {
        meter.debt = 0;
        meter.mark = calendar ? calendar_window_end(limit.kind, now) : now + limit.period;
    }
    return now;
}

// Each worker counts its own slots, so that those of a worker that died can be left out.
inline Fingerprint slots_of(const Fingerprint& bucket, WorkerId worker) {
    return bucket.variant(static_cast<std::uint64_t>(worker) << 8U);
}

[[gnu::noinline]] Tokens slots_in_use(const Fingerprint& bucket, const Zone::Access& zone);

// One `nodes`th of the limit, and at least one token.
Limit share_of(const Limit& limit, Tokens nodes);

// Starts a share from its part of what the fleet had left when Redis last answered.
void start_share(Entry& share, const Entry& leased, const Counter& counter,
                 const Zone::Access& zone);

}  // namespace headgate

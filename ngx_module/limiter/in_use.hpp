#pragma once

// What requests in progress hold of a bucket: its slots, or tokens that they have reserved. Each
// worker counts its own in an entry, so that those of a worker that died are left out.

#include "ngx_module/limiter/zone.hpp"

namespace headgate {

inline Fingerprint in_use_key(const Fingerprint& bucket, WorkerId worker) {
    return bucket.sibling(static_cast<std::uint64_t>(worker) << 8U);
}

// In all workers.
[[gnu::noinline]] Tokens in_use(const Fingerprint& bucket, const Zone::Access& zone);

// `entry` is the bucket's lease, or where the node counts it alone.
inline Tokens reserved_in(const Entry& entry, const Fingerprint& bucket, const Zone::Access& zone) {
    return entry.state.reserves ? in_use(bucket, zone) : 0;
}

// `own` is the worker's entry.
inline void occupy(Entry& own, WorkerId worker, Tokens count) {
    own.meter.debt += count;
    own.worker = worker;
    own.keep_until = Table::in_hand - 1;
}

void vacate(const Fingerprint& bucket, WorkerId worker, Tokens count, const Zone::Access& zone);

}  // namespace headgate

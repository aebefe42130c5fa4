#pragma once

// What the shared table holds. Everything here is plain data: all zeroes is a valid start.

#include <cstdint>
#include <type_traits>

#include "ngx_module/limiter/key_entry.hpp"
#include "ngx_module/limiter/meter.hpp"
#include "ngx_module/limiter/spend_log.hpp"
#include "ngx_module/limiter/time.hpp"

namespace headgate {

enum class SyncPhase : std::uint8_t {
    idle,
    in_flight,  // a worker has claimed the entry, since `asked_at`, for request `sequence`
    recalling,  // ask again at `quiet_until`, to see what the recall brought
    failed,     // ask again at `quiet_until`
};

// A node's part of a counter that Redis owns.
struct Lease {
    std::int32_t tokens;       // to spend before `expires`
    std::int32_t renew_below;  // zero: no renewal is wanted
    std::int32_t unleased;     // the most that Redis could add before `quiet_until`
    Tick expires;
    Tick asked_at;
    Tick quiet_until;
    std::uint32_t incarnation;
    std::uint32_t sequence;
    std::uint32_t spent_total;
    std::uint32_t overdraft;  // see SyncRequest
    float demand;             // tokens asked for lately. It sizes leases and admits nothing.
    SpendLog spends;
};

// What a full table weighs before it forgets a meter that is the truth.
struct Tally {
    std::uint32_t requests;  // admitted since the meter was last at zero
    bool exhausted;
};

using WorkerId = std::int32_t;

enum class EntryKind : std::uint8_t {
    alone,    // the meter is the truth; see `tally`
    leased,   // see `lease`
    slots,    // the meter counts the requests in progress in `worker`
    api_key,  // what Redis said of a key: `status`, `facts` and `owner`
};

struct Entry {
    Millis keep_until;  // after this, the entry says nothing that a new one would not
    union {
        Meter meter;
        KeyFacts facts;
    };
    EntryKind kind;
    SyncPhase phase;
    bool refusing;  // it has refused a request since it last admitted one, or synced
    KeyStatus status;
    union {
        Lease lease;
        KeyOwner owner;
        Tally tally;
        WorkerId worker;
    };
};

static_assert(sizeof(Entry) == 112 && std::is_trivial_v<Entry>);

}  // namespace headgate

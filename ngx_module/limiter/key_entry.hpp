#pragma once

// What the zone holds about API keys, for ngx_module/identity. All zeroes is a valid start.

#include <array>
#include <cstdint>

#include "ngx_module/limiter/time.hpp"
#include "shared/callers/names.hpp"

namespace headgate {

enum class KeyStatus : std::uint8_t {
    unknown,
    valid,
    withdrawn,  // revoked or expired

    // These are never stored.
    unavailable,    // Redis did not answer
    crowded_out,    // too many requests wait for a look-up
    not_looked_up,  // its address has sent too many unknown keys
};

// How the node knows that a cached answer still holds.
enum class KeyTracking : std::uint8_t {
    polled,    // by its age alone
    followed,  // the key log will name it when it changes
    named,     // as `polled`, after the log has named it: no outage prolongs its life
};

struct [[gnu::packed]] KeyFacts {
    static constexpr std::uint64_t plan_mask = (std::uint64_t{1} << 48U) - 1;
    static constexpr std::uint64_t never = (std::uint64_t{1} << 44U) - 1;  // the year 2527

    std::uint32_t changes_seen;  // KeyChanges::count, when it was last compared with them
    std::uint64_t plan : 48;     // a hash of its name
    std::uint64_t expires : 44;  // on the wall clock
    KeyTracking tracking : 2;
    bool refreshing : 1;
    bool has_long_terms : 1;  // they stand in entries of their own, as TermsPiece
};

// The name, and where they fit a zero and the key's packed terms. Padded with zeroes.
using ConsumerName = std::array<char, 64>;

struct KeyOwner {
    ConsumerName name;
    Tick fetched;  // every change that was made before this is in the answer
    Digest key_id;
};

struct TermsPiece {
    std::array<char, 82> bytes;
    std::uint8_t size;
    bool is_last;
};

struct KeyChange {
    std::uint32_t subject : 31;  // a hash of a key's id or a consumer's name; zero for all of them
    bool begun : 1;              // its end was not in the log yet
    Tick after;                  // it was made no sooner
};

// The id of an entry in a Redis stream.
struct StreamId {
    std::int64_t time;
    std::int64_t sequence;

    bool operator==(const StreamId&) const = default;
};

// What the node has read of the key log.
struct KeyChanges {
    std::uint32_t count;  // of all that were ever put into `latest`; it wraps
    Millis read_at;       // when the last read that reached the log's end was sent
    Millis asked_at;      // when any worker last sent a read
    StreamId cursor;      // the last entry read; zeroes while there is no log
    Millis doubt_until;   // the log does not vouch for an answer that was asked for by then

    // The changes before `settled` have been made or given up. Those before `settling` will have
    // been at `settles_at`.
    std::uint32_t settled;
    std::uint32_t settling;
    Millis settles_at;

    std::array<KeyChange, 1024> latest;  // a ring, by `count`
};

}  // namespace headgate

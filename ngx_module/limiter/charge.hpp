#pragma once

// The words of the limiter: what is asked of it, and what it answers.

#include <cstdint>
#include <optional>
#include <string>

#include "ngx_module/limiter/entry.hpp"
#include "ngx_module/limiter/fingerprint.hpp"
#include "shared/callers/names.hpp"

namespace headgate {

// While Redis is away, each node enforces one `nodes`th of every limit alone, for at most
// `longest`.
struct OutagePolicy {
    Tokens nodes = 1;
    Millis longest = 0;
};

struct LimiterSettings {
    std::optional<RedisNames> redis;  // without it, the node counts alone
    std::string store;  // its URL and prefix: what one Redis said means nothing in another
    Millis timeout = 100;
    std::optional<OutagePolicy> outage;
    std::size_t most_waiting = 4096;  // in one worker

    [[nodiscard]] Millis lease_life() const { return std::max(second_ms, 2 * timeout); }
};

// One limit of one plan. Each caller has a bucket of its own under it.
struct Counter {
    std::string plan;
    Limit limit;
    Limit share;  // this node's part of it in an outage
    std::string suffix;
    Fingerprint salt;
};

enum class Supply : std::uint8_t {
    enough,
    refused,
    unknown,  // only Redis can tell
};

inline constexpr std::size_t most_charges = 128;  // on one request

// What one request costs one bucket.
struct Charge {
    const Counter* counter;
    Caller caller;
    Fingerprint key;
    Tokens cost;
    bool shadow;

    // The rest belongs to the limiter.
    bool stranded;    // Redis will not answer in time
    bool from_share;  // it is judged by the node's share
    bool renew;       // its lease runs low
    bool holds_slot;
    Supply supply;
    Entry* entry;  // valid under the zone's lock
    Entry* share;
};

enum class Verdict : std::uint8_t {
    allowed,
    refused,
    impossible,   // the cost is more than the bucket can ever hold
    unavailable,  // Redis did not answer
    zone_full,
    waiting,
};

// Where the caller stands with one limit.
struct Standing {
    const Counter* counter = nullptr;  // null if only shadows apply
    Tokens remaining = 0;
    Millis until_full = 0;
    Millis until_affordable = 0;
};

struct Decision {
    Verdict verdict = Verdict::allowed;
    Verdict shadow_verdict = Verdict::allowed;  // what the shadows would have answered
    bool from_share = false;
    bool renew = false;
    bool holds_slots = false;
    Standing standing;  // the tightest limit; when refused, the one that refuses longest
};

}  // namespace headgate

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
    std::string store;                // its URL and prefix
    bool is_cluster = false;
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
    PackedLimit packed;
    std::string suffix;

    // By CounterScope.
    std::array<std::string, 2> labels;
    std::array<Fingerprint, 2> salts;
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
    CounterScope scope;

    // The rest belongs to the limiter.
    bool stranded = false;    // Redis will not answer in time
    bool from_share = false;  // it is judged by the node's share
    bool follow_up = false;   // its lease runs low, or it has begun an overdraft
    bool holds_slot = false;
    Supply supply = Supply::unknown;

    // Valid under the zone's lock.
    Entry* leased = nullptr;  // with Redis
    Entry* local =
        nullptr;  // what the node counts alone: the whole limit, its share, or a worker's slots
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
    bool follow_up = false;
    bool holds_slots = false;
    Standing standing;  // the tightest limit; when refused, the one that refuses longest
};

}  // namespace headgate

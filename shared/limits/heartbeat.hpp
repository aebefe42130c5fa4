#pragma once

// What a node and lua/term.lua say to each other.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/text/units.hpp"

namespace headgate {

// Chosen by the node, and below 2^53. Zero is none.
using TermId = std::uint64_t;

// How long a heartbeat keeps a term. It outlasts a short outage, and a dead node strands its
// standing leases for no longer.
inline constexpr Millis term_length = 9 * second_ms;

// How long a standing lease lasts without a sync of its own, while its term does.
inline constexpr Millis standing_life = 20 * minute_ms;

inline constexpr std::size_t most_ended_terms = 128;

enum class HeartbeatAction : std::uint8_t { watch, begin, renew, leave };

struct Heartbeat {
    HeartbeatAction action = HeartbeatAction::watch;
    TermId term = 0;
};

struct EndedTerm {
    TermId term;
    Millis at;  // on the clock of the Redis that keeps the terms
};

struct HeartbeatReply {
    bool lasts = false;
    std::int64_t nodes = 0;
    Millis clock = 0;
    std::vector<EndedTerm> ended;
};

std::string_view term_script();

std::string encode(const Heartbeat& heartbeat);
std::optional<HeartbeatReply> decode_heartbeat_reply(std::string_view bytes);

// For the scripts of the limits. The clock that the terms ended by shows at least `clock` now.
std::string encode(std::span<const EndedTerm> ended, Millis clock);

}  // namespace headgate

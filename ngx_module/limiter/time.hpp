#pragma once

#include <algorithm>
#include <cstdint>

#include "shared/limits/sync.hpp"

namespace headgate {

// The core reads no clock: it is told the time.
struct Now {
    Millis monotonic;
    Millis wall;  // since 1970, UTC. Only a node that counts alone uses it, for calendar windows.
};

// By how much a node and Redis may disagree about a span: each rounds to a millisecond, and their
// clocks' rates may differ by 0.2%, twice what NTP's slewing can cause.
inline Millis clock_error(Millis span) {
    return 2 + (span / 500);
}

// An age that is no more than Redis would find it.
inline Millis age_for_redis(Millis age) {
    return std::max(age - clock_error(age), within_this_millisecond);
}

// A monotonic time in 32 bits, for moments within 24 days of whatever they are compared with.
class Tick {
public:
    Tick() = default;
    explicit Tick(Millis time) : low_bits_(static_cast<std::uint32_t>(time)) {}

    // Negative once the moment has passed.
    [[nodiscard]] Millis ahead_of(Millis time) const {
        return static_cast<std::int32_t>(low_bits_ - static_cast<std::uint32_t>(time));
    }

private:
    std::uint32_t low_bits_;
};

}  // namespace headgate

#pragma once

#include <cstdint>

namespace headgate::simulator {

// Makes up a fleet, its traffic and its faults from the seed, and checks the promise throughout and
// recovery afterwards. Returns how many requests were decided. Throws Violation.
std::size_t run_storm(std::uint64_t seed);

}  // namespace headgate::simulator

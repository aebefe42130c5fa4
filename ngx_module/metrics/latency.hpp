#pragma once

// The buckets of every histogram of latency.

#include <array>
#include <cstdint>
#include <string>

#include "shared/text/units.hpp"

namespace headgate {

inline constexpr std::array<Millis, 13> latency_bounds{1,   2,   5,    10,   25,   50,   100,
                                                       250, 500, 1000, 2500, 5000, 10000};

// Not cumulative. The last bucket has no bound.
using LatencyCounts = std::array<std::uint64_t, latency_bounds.size() + 1>;

inline std::size_t latency_bucket(Millis latency) {
    std::size_t bucket = 0;
    while (bucket < latency_bounds.size() && latency > latency_bounds[bucket]) {
        ++bucket;
    }
    return bucket;
}

// The samples of one histogram, in Prometheus text. `label` is empty, or as in `service="shop"`.
std::string histogram_samples(std::string_view name, std::string_view label,
                              const LatencyCounts& counts, std::uint64_t sum_ms);

}  // namespace headgate

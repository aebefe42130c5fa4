#pragma once

#include <algorithm>
#include <cstdint>

namespace headgate {

inline constexpr std::uintmax_t largest_disk_reserve = 128 << 20;

// The bytes of a file system that logs and caches leave free, for Redis and unsent usage.
constexpr std::uintmax_t disk_reserve(std::uintmax_t capacity) {
    return std::min(capacity / 4, largest_disk_reserve);
}

}  // namespace headgate

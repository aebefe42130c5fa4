#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace headgate {

using Millis = std::int64_t;

inline constexpr Millis second_ms = 1000;
inline constexpr Millis minute_ms = 60 * second_ms;
inline constexpr Millis hour_ms = 60 * minute_ms;
inline constexpr Millis day_ms = 24 * hour_ms;

// Decimal digits and nothing else.
std::optional<std::int64_t> whole_number(std::string_view text) noexcept;

// A whole number from `least` to `most`. Throws InvalidInput, which calls the value `what`.
std::int64_t parse_count(std::string_view what, std::string_view text, std::int64_t least,
                         std::int64_t most);

// "0%" to "100%". Throws InvalidInput, which calls the value `what`.
std::int64_t parse_percent(std::string_view what, std::string_view text);

// "250ms", "30s", "90m", "1h30m", "7d", "2w": more than nothing and at most 400 days. A bare number
// has no agreed unit and is refused. Throws InvalidInput.
Millis parse_duration(std::string_view text);

// In the largest unit that divides it, so that parse_duration and nginx both read it back.
std::string format_duration(Millis duration);

}  // namespace headgate

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace headgate::http {

// From the most use of a cache to the least.
enum class CacheUse : std::uint8_t { read, refresh, none };

// What a request's Cache-Control or Pragma allows, of a cache that keeps answers for this long.
CacheUse allowed_cache_use(std::string_view directives, std::int64_t kept_seconds);

// In seconds, by a reply's Cache-Control: zero if it must not be kept, nothing if that does not
// say.
std::optional<std::int64_t> lifetime_in_shared_cache(std::string_view directives);

// RFC 9111's delta-seconds, of which a list gives its first.
std::optional<std::int64_t> parse_seconds(std::string_view text);

}  // namespace headgate::http

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shared/limits/plan.hpp"
#include "shared/routing/pattern.hpp"

namespace headgate::routing {

// In capitals and sorted. Empty means every method.
using Methods = std::vector<std::string>;

// GET brings HEAD with it, since servers answer both with one handler.
bool allows(const Methods& methods, std::string_view method);

// Whether both allow some method.
bool overlap(const Methods& a, const Methods& b);

// "get" gives "GET". Throws InvalidInput.
std::string parse_method(std::string_view text);

// What a route makes of an API key. Where it is ignored, every caller counts as anonymous.
enum class Auth : std::uint8_t { optional, required, ignored };

// In a registration, and as the mode of `headgate_auth`.
constexpr std::string_view name_of(Auth auth) {
    return auth == Auth::required ? "required" : auth == Auth::ignored ? "ignored" : "optional";
}

struct Route {
    Pattern path;
    Methods methods{};
    Tokens cost = 1;  // zero if it is exempt
    Auth auth = Auth::optional;
    std::size_t strip_prefix = 0;  // leading segments that the service does not receive
    Plan own_limits{};             // in requests, for each caller; it has no name
    bool shadow = false;           // no limit refuses a request here
    std::int64_t cache_seconds = 0;

    bool operator==(const Route&) const = default;
};

}  // namespace headgate::routing

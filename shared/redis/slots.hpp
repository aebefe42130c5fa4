#pragma once

// How a cluster divides its keys, and what its nodes say about that.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shared/redis/address.hpp"
#include "shared/redis/client.hpp"

namespace headgate::redis {

inline constexpr std::uint16_t slot_count = 16384;

std::uint16_t slot_of(std::string_view key);

// Some key in a slot that `wanted` accepts. It must accept one.
std::string key_in(const std::function<bool(std::uint16_t slot)>& wanted);

// Nothing unless the two can be a TCP endpoint.
std::optional<Endpoint> announced_endpoint(std::string_view host, std::int64_t port);

struct Redirect {
    enum class Kind : std::uint8_t { moved, ask, try_again };

    Kind kind = Kind::try_again;
    Endpoint target;
};

// A node may leave out a host that is its own: `asked` supplies it.
std::optional<Redirect> parse_redirect(const Reply& reply, const Endpoint& asked);

struct SlotRange {
    std::uint16_t first = 0;
    std::uint16_t last = 0;
    Endpoint primary;
    std::vector<Endpoint> replicas;
};

// The usable ranges in a reply to CLUSTER SLOTS.
std::vector<SlotRange> parse_slot_ranges(const Reply& reply, const Endpoint& asked);

}  // namespace headgate::redis

#include "shared/redis/slots.hpp"

#include <array>
#include <limits>
#include <span>

#include "shared/redis/resp.hpp"
#include "shared/text/units.hpp"

namespace headgate::redis {
namespace {

// CRC-16/XMODEM, as the cluster specification has it.
constexpr auto crc_table = [] {
    constexpr unsigned polynomial = 0x1021;
    std::array<std::uint16_t, 256> table{};
    for (unsigned byte = 0; byte < table.size(); ++byte) {
        unsigned crc = byte << 8;
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? polynomial : 0);
        }
        table[byte] = static_cast<std::uint16_t>(crc);
    }
    return table;
}();

std::string_view hashed_part(std::string_view key) {
    const auto open = key.find('{');
    const auto close = key.find('}', open);
    if (close == std::string_view::npos || close == open + 1) {
        return key;
    }
    return key.substr(open + 1, close - open - 1);
}

std::optional<Endpoint> parse_node(const Reply& node, const Endpoint& asked) {
    if (node.elements.size() < 2) {
        return std::nullopt;
    }
    const std::string& host = node.elements[0].text;
    return announced_endpoint(host.empty() ? asked.host : host, node.elements[1].integer);
}

}  // namespace

std::uint16_t slot_of(std::string_view key) {
    std::uint16_t crc = 0;
    for (const char c : hashed_part(key)) {
        const auto index = static_cast<std::uint8_t>((crc >> 8) ^ c);
        crc = static_cast<std::uint16_t>((crc << 8) ^ crc_table[index]);
    }
    return crc % slot_count;
}

std::string key_in(const std::function<bool(std::uint16_t slot)>& wanted) {
    for (unsigned number = 0;; ++number) {
        if (auto key = std::to_string(number); wanted(slot_of(key))) {
            return key;
        }
    }
}

std::optional<Endpoint> announced_endpoint(std::string_view host, std::int64_t port) {
    constexpr std::string_view unknown_host = "?";
    if (host.empty() || host == unknown_host || port < 1 ||
        port > std::numeric_limits<std::uint16_t>::max()) {
        return std::nullopt;
    }
    return Endpoint{std::string(host), static_cast<std::uint16_t>(port)};
}

std::optional<Redirect> parse_redirect(const Reply& reply, const Endpoint& asked) {
    const auto code = error_code(reply);
    if (code == "TRYAGAIN") {
        return Redirect{};
    }
    if (code != "MOVED" && code != "ASK") {
        return std::nullopt;
    }
    // "MOVED 3999 127.0.0.1:6381". An IPv6 address has no brackets.
    const auto where = std::string_view(reply.text).substr(reply.text.rfind(' ') + 1);
    const auto colon = where.rfind(':');
    if (colon == std::string_view::npos) {
        return std::nullopt;
    }
    const auto target = announced_endpoint(colon == 0 ? asked.host : where.substr(0, colon),
                                           whole_number(where.substr(colon + 1)).value_or(0));
    if (!target) {
        return std::nullopt;
    }
    return Redirect{code == "ASK" ? Redirect::Kind::ask : Redirect::Kind::moved, *target};
}

std::vector<SlotRange> parse_slot_ranges(const Reply& reply, const Endpoint& asked) {
    std::vector<SlotRange> ranges;
    for (const Reply& entry : reply.elements) {
        // The first slot, the last slot, the primary, and then the replicas.
        if (entry.elements.size() < 3) {
            continue;
        }
        const std::int64_t first = entry.elements[0].integer;
        const std::int64_t last = entry.elements[1].integer;
        const auto primary = parse_node(entry.elements[2], asked);
        if (!primary || first < 0 || first > last || last >= slot_count) {
            continue;
        }
        ranges.push_back(
            {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(last), *primary, {}});
        for (const Reply& node : std::span(entry.elements).subspan(3)) {
            if (const auto replica = parse_node(node, asked)) {
                ranges.back().replicas.push_back(*replica);
            }
        }
    }
    return ranges;
}

}  // namespace headgate::redis

#include "control_plane/consumers/key_columns.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "control_plane/input/spelling.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate {
namespace {

constexpr std::array<std::string_view, 9> key_members{
    "key", "id", "consumer", "plan", "createdAt", "expiresAt", "revokedAt", "label", "scopes"};

// What a spare column seems meant to be. To pass over "expiry" or "revoked" would revive dead keys.
std::string_view likely_meant(std::string_view title) {
    const std::string name = folded_name(title);
    if (name.ends_with("by")) {
        return {};
    }
    if (name.find("expir") != std::string::npos || name == "validuntil") {
        return "expiresAt";
    }
    return name.starts_with("revo") ? "revokedAt" : near_name(title, key_members).value_or("");
}

}  // namespace

std::string_view member_for_column(std::string_view title) {
    const std::string name = folded_name(title);
    if (name == "sha256" || name == "keysha256") {
        return "id";
    }
    const auto* const found = std::ranges::find(key_members, name, folded_name);
    return found == key_members.end() ? "" : *found;
}

std::vector<std::string_view> members_for_columns(const std::vector<std::string>& titles) {
    std::vector<std::string_view> members;
    std::vector<std::string_view> present;
    const auto has = [&](std::string_view member) {
        return std::ranges::count(present, member) > 0;
    };
    for (const std::string& title : titles) {
        const std::string_view member = members.emplace_back(member_for_column(title));
        if (has(member)) {
            throw InvalidInput("two columns hold the {}", member);
        }
        present.insert(present.end(), member.empty() ? 0 : 1, member);
    }
    for (const std::string& title : titles) {
        const std::string_view meant = member_for_column(title).empty() ? likely_meant(title) : "";
        if (!meant.empty() && !has(meant) && !(meant == "id" && has("key"))) {
            throw InvalidInput(
                R"(the column "{:.64}" looks like "{}": give it that name, or remove it)", title,
                meant);
        }
    }
    for (const std::string_view member : {"consumer", "plan", "key"}) {
        if (!has(member) && !(member == "key" && has("id"))) {
            throw InvalidInput(R"(no column is named "{}"; there are {:.300})", member,
                               fmt::format("{}", fmt::join(titles, ", ")));
        }
    }
    return members;
}

}  // namespace headgate

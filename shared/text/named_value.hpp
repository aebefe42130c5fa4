#pragma once

#include <optional>
#include <string_view>

namespace headgate {

// A word of the form NAME=VALUE, or a bare NAME. Both parts lie in the word.
struct NamedValue {
    std::string_view name;
    std::optional<std::string_view> value;
};

constexpr NamedValue split_named_value(std::string_view word) {
    const auto equals = word.find('=');
    if (equals == std::string_view::npos) {
        return {word, std::nullopt};
    }
    return {word.substr(0, equals), word.substr(equals + 1)};
}

}  // namespace headgate

#pragma once

// Small pieces of HTTP's header syntax.

#include <algorithm>
#include <string_view>

#include "shared/routing/path.hpp"
#include "shared/text/strings.hpp"

namespace headgate::http {

inline std::string_view without_blanks(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// "name=value", or a name alone. Both are views into the text.
struct Attribute {
    explicit Attribute(std::string_view text)
        : name(without_blanks(text.substr(0, text.find('=')))),
          value(without_blanks(text.substr(std::min(text.find('='), text.size() - 1) + 1))) {}

    [[nodiscard]] bool is(std::string_view wanted) const { return equal_in_any_case(name, wanted); }

    std::string_view name;
    std::string_view value;
};

}  // namespace headgate::http

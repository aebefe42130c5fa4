#pragma once

// Reading JSON from a stranger, where any member may be absent or of any type.

#include <algorithm>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace headgate::jwt {

using Json = nlohmann::json;

// Something that is no object if the text is not JSON. Parsing does not recurse, but a copy would.
inline Json read_json(std::string_view text) {
    return Json::parse(text, nullptr, false);
}

// Null if it is absent.
inline const Json& member(const Json& object, std::string_view name) {
    static const Json absent;
    const auto found = object.find(name);
    return found == object.end() ? absent : *found;
}

// Empty unless it is a string.
inline std::string_view text_of(const Json& value) {
    return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

// Whether it is that string, or a list with that string in it.
inline bool holds(const Json& value, std::string_view text) {
    if (!value.is_array()) {
        return text_of(value) == text;
    }
    return std::any_of(value.begin(), value.end(),
                       [&](const Json& item) { return text_of(item) == text; });
}

}  // namespace headgate::jwt

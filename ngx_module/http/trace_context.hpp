#pragma once

#include <algorithm>
#include <string_view>

namespace headgate::http {

// The trace id in a `traceparent` header of W3C Trace Context. Empty unless the header is valid.
inline std::string_view trace_id_in(std::string_view traceparent) {
    constexpr std::string_view form = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
    const auto fits = [](char wanted, char c) {
        return wanted == '-' ? c == '-' : (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
    };
    if (!std::ranges::equal(form, traceparent.substr(0, form.size()), fits)) {
        return {};
    }
    // A later version may add fields.
    const bool ends_well = traceparent.size() == form.size() ||
                           (!traceparent.starts_with("00") && traceparent[form.size()] == '-');
    const auto is_set = [](std::string_view id) {
        return id.find_first_not_of('0') != std::string_view::npos;
    };
    const std::string_view trace_id = traceparent.substr(3, 32);
    const std::string_view parent_id = traceparent.substr(36, 16);
    return ends_well && !traceparent.starts_with("ff") && is_set(trace_id) && is_set(parent_id)
               ? trace_id
               : std::string_view();
}

}  // namespace headgate::http

#include "control_plane/openapi/convert/urls.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <fmt/core.h>

#include "shared/text/strings.hpp"

namespace headgate::openapi {
namespace {

bool is_escape(std::string_view text, std::size_t at) {
    const auto is_hex = [&](std::size_t i) {
        return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
    };
    return text[at] == '%' && is_hex(at + 1) && is_hex(at + 2);
}

bool looks_like_host(std::string_view segment) {
    const std::size_t dot = segment.rfind('.');
    const bool has_domain = dot != std::string_view::npos && dot + 1 < segment.size() &&
                            (std::isalpha(static_cast<unsigned char>(segment[dot + 1])) != 0 ||
                             std::ranges::count(segment, '.') == 3);
    return has_domain || segment == "localhost" || segment.find(':') != std::string_view::npos;
}

}  // namespace

LooseUrl LooseUrl::parse(std::string_view text) {
    text = text.substr(0, text.find_first_of("?#"));
    const std::size_t slash = text.find('/');
    const bool has_slashes = slash != std::string_view::npos && text.substr(slash, 2) == "//" &&
                             (slash == 0 || text[slash - 1] == ':');
    if (has_slashes) {
        text.remove_prefix(slash + 2);
    } else if (!looks_like_host(text.substr(0, slash))) {
        return {"", std::string(text)};
    }
    const std::size_t path = std::min(text.find('/'), text.size());
    return {lower_case(text.substr(0, path)),
            path == text.size() ? "/" : std::string(text.substr(path))};
}

std::string resolve_path(std::string_view base, std::string_view path) {
    const std::string whole =
        std::string(path.starts_with('/') ? "" : base.substr(0, base.rfind('/') + 1)).append(path);
    std::string resolved = std::filesystem::path("/./" + whole).lexically_normal().string();
    // That ends "a/." and "a/b/.." in a slash too.
    if (resolved.size() > 1 && resolved.ends_with('/') && !whole.ends_with('/')) {
        resolved.pop_back();
    }
    return resolved;
}

std::string as_uri(std::string_view text) {
    constexpr std::string_view punctuation = "-._~:/?@!$&'()*+,;=";
    const std::size_t fragment = text.find('#');
    std::string uri;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        if (std::isalnum(byte) != 0 || punctuation.find(text[i]) != std::string_view::npos ||
            i == fragment || is_escape(text, i)) {
            uri += text[i];
        } else {
            uri += fmt::format("%{:02X}", byte);
        }
    }
    return uri;
}

std::string pointer_step(std::string_view key) {
    const std::string step = replace_all(replace_all(key, "~", "~0"), "/", "~1");
    return as_uri(replace_all(replace_all(step, "%", "%25"), "#", "%23"));
}

}  // namespace headgate::openapi

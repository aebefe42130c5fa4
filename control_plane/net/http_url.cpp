#include "control_plane/net/http_url.hpp"

#include <algorithm>
#include <cctype>

#include "control_plane/net/ip_address.hpp"
#include "shared/text/invalid_input.hpp"
#include "shared/text/units.hpp"

namespace headgate {
namespace {

constexpr std::size_t longest_url = 2048;
constexpr std::size_t longest_host = 253;

std::uint16_t default_port(bool tls) {
    return tls ? 443 : 80;
}

std::string parse_host(std::string_view host) {
    if (host.starts_with('[') && host.ends_with(']')) {
        if (const auto address = IpAddress::parse(host.substr(1, host.size() - 2))) {
            return address->text();
        }
    }
    const auto allowed = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
    };
    if (host.empty() || host.size() > longest_host || !std::ranges::all_of(host, allowed)) {
        throw InvalidInput("\"{}\" is not a host name or an address", host);
    }
    return std::string(host);
}

}  // namespace

std::string Origin::authority() const {
    const std::string name = host.find(':') == std::string::npos ? host : '[' + host + ']';
    return port == default_port(tls) ? name : fmt::format("{}:{}", name, port);
}

std::string Origin::text() const {
    return (tls ? "https://" : "http://") + authority();
}

HttpUrl parse_http_url(std::string_view text) {
    if (text.size() > longest_url ||
        std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c >= 0x7f; })) {
        throw InvalidInput("a URL is at most {} ASCII characters, without spaces", longest_url);
    }
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(),
                           [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    HttpUrl url;
    url.origin.tls = lower.starts_with("https://");
    if (!url.origin.tls && !lower.starts_with("http://")) {
        throw InvalidInput("a URL must start with http:// or https://");
    }
    const std::size_t start = lower.find("//") + 2;
    const std::size_t end = std::min(lower.find_first_of("/?#", start), lower.size());
    auto authority = std::string_view(lower).substr(start, end - start);
    if (authority.find('@') != text.npos) {
        throw InvalidInput("a URL cannot hold a user or a password");
    }
    url.origin.port = default_port(url.origin.tls);
    if (const auto colon = authority.rfind(':'); colon != text.npos && !authority.ends_with(']')) {
        url.origin.port = static_cast<std::uint16_t>(
            parse_count("the port", authority.substr(colon + 1), 1, 65535));
        authority = authority.substr(0, colon);
    }
    url.origin.host = parse_host(authority);
    const auto target = text.substr(0, text.find('#')).substr(end);
    url.target = (target.starts_with('/') ? "" : "/") + std::string(target);
    return url;
}

Origin parse_origin(std::string_view text) {
    HttpUrl url = parse_http_url(text);
    if (url.target != "/") {
        throw InvalidInput("only a scheme, a host and a port belong here, not the path \"{}\"",
                           url.target);
    }
    return std::move(url.origin);
}

}  // namespace headgate

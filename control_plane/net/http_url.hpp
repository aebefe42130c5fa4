#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace headgate {

// A scheme, a host and a port. That of a service's instance may also have a context path.
struct Origin {
    bool tls = false;
    std::string host;  // in lower case; an IPv6 address without its brackets
    std::uint16_t port = 0;
    bool grpc = false;
    std::string context_path{};  // without a last slash

    // As in a Host header: without the scheme's own port.
    [[nodiscard]] std::string authority() const;

    // The same for every spelling of one origin.
    [[nodiscard]] std::string text() const;

    bool operator==(const Origin&) const = default;
};

struct HttpUrl {
    Origin origin;
    std::string target;  // the path and the query; "/" at least
};

// Both throw InvalidInput. An origin may end in a slash.
HttpUrl parse_http_url(std::string_view text);
Origin parse_origin(std::string_view text);

// Of an Origin's host.
bool is_loopback(const std::string& host);

// Takes grpc:// and grpcs:// too, and a path. Throws InvalidInput.
Origin parse_service_uri(std::string_view text);

// Where `reference` leads from the URL `base`. Empty if that is no http or https URL.
std::string resolve_url(const std::string& base, const std::string& reference);

// A stray '%' stays.
std::string percent_decoded(std::string_view text);

}  // namespace headgate

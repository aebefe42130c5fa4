#pragma once

// What stands between callers and the public listener: proxies and browsers.

#include "control_plane/input/field.hpp"
#include "control_plane/net/ip_address.hpp"
#include "shared/text/units.hpp"

namespace headgate {

struct CorsSettings {
    std::vector<std::string> origins;  // "*", or an origin whose host may start with "*."
    std::vector<std::string> exposed_headers;
    bool credentials = false;
    Millis max_age = 10 * minute_ms;
};

struct EdgeSettings {
    std::vector<Network> trusted_proxies;
    bool proxy_protocol = false;
    std::optional<CorsSettings> cors;
};

// From the members `trustedProxies`, `proxyProtocol` and `cors`. Throws InvalidField.
EdgeSettings read_edge_settings(const Field& root);

// Throws InvalidInput.
std::string parse_header_name(const std::string& name);

}  // namespace headgate

#pragma once

#include "ngx_module/nginx/nginx.hpp"
#include "shared/routing/host.hpp"
#include "shared/text/strings.hpp"

namespace headgate::edge {

// In lower case; empty if the request names none. Nothing if it is malformed, or if the Host
// header, which the service hears of, names another than the request line.
inline std::optional<std::string_view> requested_host(const ngx_http_request_t* r) {
    const std::string_view name = view(r->headers_in.server);
    const ngx_table_elt_t* header = r->headers_in.host;
    if (header == nullptr && name.empty()) {
        return name;
    }
    const auto sent = routing::host_name_in(header != nullptr ? view(header->value) : name);
    return sent && equal_in_any_case(*sent, name) ? std::optional(name) : std::nullopt;
}

}  // namespace headgate::edge

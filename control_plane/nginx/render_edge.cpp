// Trusted proxies and CORS.

#include <fmt/format.h>

#include "control_plane/nginx/render_parts.hpp"

namespace headgate {
namespace {

constexpr std::string_view exposed_by_gateway =
    "X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, "
    "Retry-After, WWW-Authenticate, X-Request-Id";

// A regular expression even for a plain origin, which may be too long for a map's hash.
std::string origin_expression(std::string_view origin) {
    if (origin == "*") {
        return "~.";
    }
    std::string expression = "~*^";
    for (const char c : origin) {
        expression += c == '*'                           ? "[a-z0-9_.-]+"
                      : c == '.' || c == '[' || c == ']' ? std::string{'\\', c}
                                                         : std::string{c};
    }
    return expression + '$';
}

void render_cors_maps(ConfigText& out, const CorsSettings& cors) {
    out.block("map $http_origin $headgate_cors_origin", [&] {
        for (const std::string& origin : cors.origins) {
            out.add("{} {}", quoted_word(origin_expression(origin)),
                    origin == "*" ? "*" : "$http_origin");
        }
    });
    // The age for which the answer holds; empty unless this is a preflight.
    out.block(
        "map \"$request_method $http_access_control_request_method $http_origin\" "
        "$headgate_preflight",
        [&] {
            out.add(R"("~^OPTIONS [^ ]+ [^ ]" {})", (cors.max_age + second_ms - 1) / second_ms);
        });
    out.block("map $headgate_cors_origin $headgate_cors_exposed", [&] {
        out.add(R"("" "")");
        out.add(R"(default "{}{}{}")", exposed_by_gateway, cors.exposed_headers.empty() ? "" : ", ",
                fmt::join(cors.exposed_headers, ", "));
    });
}

// With the PROXY protocol the proxy passes bytes on, and every header is the caller's own.
bool proxies_name_the_scheme(const EdgeSettings& edge) {
    return !edge.trusted_proxies.empty() && !edge.proxy_protocol;
}

}  // namespace

std::optional<std::string_view> scheme_variable(const EdgeSettings& edge) {
    return proxies_name_the_scheme(edge) ? std::optional("$headgate_scheme") : std::nullopt;
}

void render_edge_maps(ConfigText& out, const EdgeSettings& edge) {
    if (proxies_name_the_scheme(edge)) {
        out.block("geo $realip_remote_addr $headgate_peer", [&] {
            for (const Network& network : edge.trusted_proxies) {
                out.add("{} trusted", network.text());
            }
        });
        out.block("map $headgate_peer:$http_x_forwarded_proto $headgate_scheme", [&] {
            out.add("trusted:http http");
            out.add("trusted:https https");
            out.add("default $scheme");
        });
    }
    if (edge.cors) {
        render_cors_maps(out, *edge.cors);
    }
}

void render_edge_rules(ConfigText& out, const EdgeSettings& edge) {
    for (const Network& network : edge.trusted_proxies) {
        out.add("set_real_ip_from {}", network.text());
    }
    if (!edge.trusted_proxies.empty()) {
        out.add("real_ip_header {}", edge.proxy_protocol ? "proxy_protocol" : "X-Forwarded-For");
        out.add("real_ip_recursive on");
    }
    if (edge.cors) {
        // Before any route or limit: a preflight has no key, and reaches no service.
        out.block("if ($headgate_preflight)", [&] { out.add("return 204"); });
        for (const char* name : {"Allow-Origin", "Allow-Credentials", "Expose-Headers"}) {
            out.add("proxy_hide_header Access-Control-{}", name);
        }
        render_cors_headers(out, *edge.cors);
    }
}

// nginx leaves out a header whose value is empty.
void render_cors_headers(ConfigText& out, const CorsSettings& cors) {
    const auto add = [&](std::string_view name, std::string_view value) {
        out.add("add_header Access-Control-{} {} always", name, value);
    };
    out.add("add_header Vary Origin always");
    add("Allow-Origin", "$headgate_cors_origin");
    add("Expose-Headers", "$headgate_cors_exposed");
    add("Allow-Methods", "$http_access_control_request_method");
    add("Allow-Headers", "$http_access_control_request_headers");
    add("Max-Age", "$headgate_preflight");
    if (cors.credentials) {
        add("Allow-Credentials", "true");
    }
}

}  // namespace headgate

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "control_plane/nginx/render_parts.hpp"
#include "control_plane/registry/route_terms.hpp"

namespace headgate {
namespace {

// Idle connections that a worker keeps for each service. nginx sets their memory aside in advance.
std::size_t keepalive_share(std::size_t services) {
    constexpr std::size_t in_all = 262144;
    return std::clamp<std::size_t>(in_all / std::max<std::size_t>(services, 1), 64, 256);
}

void render_servers(ConfigText& out, const Service& service) {
    struct Server {
        const Origin* origin;
        bool preferred;
    };
    std::map<SocketAddress, Server> servers;
    for (const Upstream& upstream : service.upstreams) {
        // A host with both kinds of address, as localhost is, often listens on IPv4 alone.
        const bool has_v4 = std::ranges::any_of(
            upstream.addresses, [](const SocketAddress& address) { return address.ip.is_v4(); });
        for (const SocketAddress& address : upstream.addresses) {
            servers.emplace(address, Server{&upstream.origin, address.ip.is_v4() == has_v4});
        }
    }
    const auto preferred =
        std::ranges::count_if(servers, [](const auto& server) { return server.second.preferred; });
    for (const auto& [address, server] : servers) {
        if (server.preferred) {
            out.add("server {} {}", address.text(),
                    preferred == 1 ? "max_fails=0" : "max_fails=1 fail_timeout=2s");
        }
        // With every server marked as failed, nginx would refuse requests without trying any.
        if (!server.preferred || preferred > 1) {
            out.add("server {} max_fails=0 backup", address.text());
        }
        if (service.tls) {
            out.add("headgate_tls_name {} {}", address.text(), quoted_word(server.origin->host));
        }
    }
    if (servers.empty()) {
        out.add("server 127.0.0.1:1 down");
    }
}

void render_route(ConfigText& out, const Service& service, const routing::Route& route) {
    std::string terms;
    if (!route.methods.empty()) {
        terms += fmt::format(" methods={}", fmt::join(route.methods, ","));
    }
    if (route.cost != 1) {
        terms += fmt::format(" cost={}", route.cost);
    }
    if (route.auth != routing::Auth::optional) {
        terms += fmt::format(" auth={}", name_of(route.auth));
    }
    if (!route.own_limits.limits.empty()) {
        terms += " plan=" + route_plan(service.name(), route).name;
    }
    if (route.shadow) {
        terms += " shadow=on";
    }
    if (route.cache_seconds != 0) {
        terms += fmt::format(" cache={} location={}", route.cache_seconds,
                             ProxyLocation::of(service, true).path());
    }
    if (route.strip_prefix != 0) {
        terms += fmt::format(" strip={}", route.strip_prefix);
    }
    out.add("headgate_route {}{}", quoted_word(route.path.text()), terms);
}

std::string adaptive_parameters(const Adaptive& adaptive) {
    std::string text;
    if (adaptive.latency != 0) {
        text += " latency=" + format_duration(adaptive.latency);
    }
    if (adaptive.error_percent) {
        text += fmt::format(" errors={}%", *adaptive.error_percent);
    }
    return text;
}

void render_service(ConfigText& out, const Service& service, const ProxySettings& proxy,
                    std::size_t keepalive) {
    const Definition& definition = service.definition();
    const Upstream& oldest_in_use = service.upstreams[service.oldest_in_use()];
    out.add("headgate_service {} location={} {} timeout={} max_body={}{}",
            quoted_word(service.name()), ProxyLocation::of(service).path(),
            quoted_word("host=" + oldest_in_use.origin.authority()),
            format_duration(definition.timeout != 0 ? definition.timeout : proxy.timeout),
            definition.max_body_bytes != 0 ? definition.max_body_bytes : proxy.max_body_bytes,
            adaptive_parameters(definition.adaptive.value_or(Adaptive{})));
    render_servers(out, service);
    out.add("keepalive {}", keepalive);
    out.add("keepalive_requests 100000");
    // Below the 5 s after which Node.js and others close, perhaps under a POST that nginx is
    // sending.
    out.add("keepalive_timeout 4s");
    for (const routing::Route& route : definition.routes) {
        render_route(out, service, route);
    }
}

}  // namespace

void render_services(ConfigText& out, const Blueprint& blueprint) {
    const std::size_t keepalive = keepalive_share(blueprint.catalog->size());
    for (const Service& service : *blueprint.catalog) {
        if (service.routed()) {
            out.block("upstream " + quoted_word(service.name() + ".headgate"),
                      [&] { render_service(out, service, blueprint.settings->proxy, keepalive); });
        }
    }
}

}  // namespace headgate

#include "ngx_module/router/route_table.hpp"

#include <limits>

#include "shared/routing/path.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate::gateway {
namespace {

std::pair<std::string_view, std::string_view> split_parameter(ngx_str_t word) {
    const std::string_view text = view(word);
    const auto equals = text.find('=');
    if (equals == std::string_view::npos) {
        throw InvalidInput("\"{}\" must be NAME=VALUE", text);
    }
    return {text.substr(0, equals), text.substr(equals + 1)};
}

ngx_http_upstream_srv_conf_t* enclosing_upstream(ngx_conf_t* cf) {
    return static_cast<ngx_http_upstream_srv_conf_t*>(
        ngx_http_conf_get_module_srv_conf(cf, ngx_http_upstream_module));
}

Service& enclosing_service(ngx_conf_t* cf, RouteTable& table) {
    if (table.services.empty() || table.services.back().upstream != enclosing_upstream(cf)) {
        throw InvalidInput("headgate_service must come first in this upstream");
    }
    return table.services.back();
}

}  // namespace

void read_service(ngx_conf_t* cf, RouteTable& table) {
    // nginx compares each new upstream's name with all those on its list, which would make a reload
    // quadratic. Nothing finds a service by that name, so it leaves the list.
    ngx_array_t& listed = static_cast<ngx_http_upstream_main_conf_t*>(
                              ngx_http_conf_get_module_main_conf(cf, ngx_http_upstream_module))
                              ->upstreams;
    if (listed.nelts == 0 || static_cast<ngx_http_upstream_srv_conf_t**>(
                                 listed.elts)[listed.nelts - 1] != enclosing_upstream(cf)) {
        throw InvalidInput("headgate_service stands once, in an upstream that nothing refers to");
    }
    --listed.nelts;

    table.targets_by_terms.clear();
    Service& service = table.services.emplace_back();
    service.name = view(arguments(cf)[0]);
    service.upstream = enclosing_upstream(cf);
    for (const ngx_str_t word : arguments(cf).subspan(1)) {
        const auto [name, value] = split_parameter(word);
        if (name == "location") {
            service.location = value;
        } else if (name == "host") {
            service.host = value;
        } else if (name == "latency") {
            service.latency = value;
        } else if (name == "errors") {
            service.errors = value;
        } else if (name == "timeout") {
            service.timeout = static_cast<ngx_msec_t>(parse_duration(value));
        } else if (name == "max_body") {
            service.max_body_bytes = parse_count(name, value, 1, std::numeric_limits<off_t>::max());
        } else {
            throw InvalidInput("headgate_service has no parameter \"{}\"", name);
        }
    }
    if (service.location.empty() || service.host.empty() || service.timeout == 0 ||
        service.max_body_bytes == 0) {
        throw InvalidInput("headgate_service needs location, host, timeout and max_body");
    }
}

void init_services(ngx_conf_t* cf, RouteTable& table) {
    for (const Service& service : table.services) {
        const auto init = service.upstream->peer.init_upstream;
        if ((init != nullptr ? init : ngx_http_upstream_init_round_robin)(cf, service.upstream) !=
            NGX_OK) {
            throw InvalidInput("the upstream of the service \"{}\" is unfit", service.name);
        }
    }
}

void read_tls_name(ngx_conf_t* cf, RouteTable& table) {
    enclosing_service(cf, table).tls_names.emplace(view(arguments(cf)[0]), view(arguments(cf)[1]));
}

void read_route(ngx_conf_t* cf, RouteTable& table) {
    Target target;
    target.service = &enclosing_service(cf, table);
    routing::Methods methods;
    std::string terms;
    for (const ngx_str_t word : arguments(cf).subspan(1)) {
        const auto [name, value] = split_parameter(word);
        if (name == "methods") {
            routing::for_each_piece(value, ",", [&](std::string_view method) {
                methods.push_back(routing::parse_method(method));
            });
            continue;
        }
        if (name == "cost") {
            target.cost = std::to_string(parse_count(name, value, 0, max_cost));
        } else if (name == "auth" && (value == "required" || value == "ignored")) {
            target.auth = value;
        } else if (name == "plan") {
            target.plan = value;
        } else if (name == "shadow") {
            target.shadow = value;
        } else if (name == "cache") {
            target.cache_seconds = parse_count(name, value, 1, day_ms / second_ms);
        } else if (name == "location") {
            target.cache_location = value;
        } else if (name == "strip") {
            target.strip_prefix = static_cast<std::size_t>(
                parse_count(name, value, 0, routing::max_pattern_segments));
        } else {
            throw InvalidInput("headgate_route does not take \"{}\"", view(word));
        }
        terms.append(view(word)) += ' ';
    }
    const auto [known, is_new] = table.targets_by_terms.emplace(terms, table.targets.size());
    if (is_new) {
        table.targets.push_back(std::move(target));
    }
    table.router.add(routing::Pattern(view(arguments(cf)[0])), methods, known->second);
}

}  // namespace headgate::gateway

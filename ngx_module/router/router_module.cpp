// The router's directives, variables and hooks. docs/services.md describes what it does.

#include <array>

#include "ngx_module/nginx/boundary.hpp"
#include "ngx_module/router/answer_cache.hpp"
#include "ngx_module/router/modules.hpp"
#include "ngx_module/router/request_id.hpp"
#include "ngx_module/router/routed_request.hpp"
#include "shared/routing/path.hpp"

namespace headgate::gateway {
namespace {

struct RouterLocation {
    bool routes = false;  // not inherited
};

ngx_http_request_body_filter_pt next_body_filter;
ngx_http_output_header_filter_pt next_reply_filter;

RouteTable& table_in(ngx_conf_t* cf) {
    return *static_cast<RouteTable*>(
        ngx_http_conf_get_module_main_conf(cf, ngx_http_headgate_router_module));
}

const RouteTable& table_of(ngx_http_request_t* r) {
    return *static_cast<RouteTable*>(
        ngx_http_get_module_main_conf(r, ngx_http_headgate_router_module));
}

const Target* target_of(ngx_http_request_t* r) {
    const RoutedRequest* routed = routed_request(r, table_of(r));
    return routed == nullptr ? nullptr : routed->target;
}

ngx_int_t on_rewrite_phase(ngx_http_request_t* r) noexcept {
    const auto* location = static_cast<RouterLocation*>(
        ngx_http_get_module_loc_conf(r, ngx_http_headgate_router_module));
    if (!location->routes) {
        return NGX_DECLINED;
    }
    return guarded<ngx_int_t>(r->connection->log, NGX_HTTP_INTERNAL_SERVER_ERROR,
                              [&] { return route_request(r, table_of(r)); });
}

ngx_int_t on_request_body(ngx_http_request_t* r, ngx_chain_t* buffers) noexcept {
    if (target_of(r) != nullptr && !count_body(*routed_request(r, table_of(r)), buffers)) {
        r->lingering_close = 1;
        return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
    }
    return next_body_filter(r, buffers);
}

ngx_int_t on_reply_headers(ngx_http_request_t* r) noexcept {
    if (const Target* target = r->cache != nullptr ? target_of(r) : nullptr) {
        set_time_in_cache(r, *target);
    }
    return next_reply_filter(r);
}

ngx_int_t on_upstream(ngx_http_request_t* r, ngx_http_upstream_srv_conf_t* /*own*/) noexcept {
    const Target* target = target_of(r);
    return guarded<ngx_int_t>(r->connection->log, NGX_ERROR, [&] {
        return target == nullptr ? NGX_ERROR : enter_upstream(r, *target->service);
    });
}

// headgate_router: this location sends each request on by its route.
void read_router(ngx_conf_t* cf, RouterLocation& location) {
    table_in(cf).in_use = true;
    location.routes = true;
}

// headgate_routed: this upstream stands for whichever service the request was routed to.
void read_routed(ngx_conf_t* cf, RouteTable& /*table*/) {
    auto* upstream = static_cast<ngx_http_upstream_srv_conf_t*>(
        ngx_http_conf_get_module_srv_conf(cf, ngx_http_upstream_module));
    upstream->peer.init_upstream = [](ngx_conf_t*, ngx_http_upstream_srv_conf_t* own) -> ngx_int_t {
        own->peer.init = on_upstream;
        return NGX_OK;
    };
}

using Text = std::string_view;

template <auto field>
Text of_request(ngx_http_request_t* r) {
    const RoutedRequest* routed = routed_request(r, table_of(r));
    return routed == nullptr ? Text() : routed->*field;
}

template <auto field>
Text of_target(ngx_http_request_t* r) {
    const Target* target = target_of(r);
    return target == nullptr ? Text() : target->*field;
}

template <auto field>
Text of_service(ngx_http_request_t* r) {
    const Target* target = target_of(r);
    return target == nullptr ? Text() : target->service->*field;
}

// Any other upgrade, such as to h2c, would open a tunnel past the router and the limiter.
bool opens_websocket(const ngx_http_request_t* r) {
    const ngx_table_elt_t* upgrade = r->headers_in.upgrade;
    return upgrade != nullptr &&
           std::ranges::equal(view(upgrade->value), Text("websocket"), {}, routing::fold_case);
}

struct RouterVariable {
    Text name;
    Text (*read)(ngx_http_request_t*);
    ngx_uint_t flags = NGX_HTTP_VAR_NOCACHEABLE;
};

constexpr std::array<RouterVariable, 17> router_variables{{
    {"headgate_request_id", request_id, 0},
    {"headgate_upgrade",
     [](ngx_http_request_t* r) { return Text(opens_websocket(r) ? "websocket" : ""); }},
    {"headgate_connection",
     [](ngx_http_request_t* r) { return Text(opens_websocket(r) ? "upgrade" : ""); }},
    {"headgate_service", of_service<&Service::name>},
    {"headgate_service_host", of_service<&Service::host>},
    {"headgate_service_latency", of_service<&Service::latency>},
    {"headgate_service_errors", of_service<&Service::errors>},
    {"headgate_route_cost", of_target<&Target::cost>},
    {"headgate_route_auth", of_target<&Target::auth>},
    {"headgate_route_plan", of_target<&Target::plan>},
    {"headgate_route_shadow", of_target<&Target::shadow>},
    {"headgate_request_digest",
     [](ngx_http_request_t* r) {
         const Target* target = target_of(r);
         return target == nullptr ? Text() : view(copy_to(r->pool, request_digest(r, *target)));
     }},
    {"headgate_route_prefix", of_request<&RoutedRequest::prefix>},
    {"headgate_route_fault", of_request<&RoutedRequest::fault>},
    // An error page turns $request_method into GET.
    {"headgate_method",
     [](ngx_http_request_t* r) {
         const Text line = view(r->request_line);
         return line.substr(0, line.find(' '));
     }},
    {"headgate_path",
     [](ngx_http_request_t* r) {
         const Text path = of_request<&RoutedRequest::path>(r);
         return path.empty() ? raw_path(r) : path;
     }},
    {"headgate_tls_name",
     [](ngx_http_request_t* r) {
         const Target* target = target_of(r);
         return target == nullptr ? Text() : tls_name(r, *target->service);
     }},
}};

ngx_int_t get_router_variable(ngx_http_request_t* r, ngx_http_variable_value_t* value,
                              uintptr_t index) noexcept {
    return guarded<ngx_int_t>(r->connection->log, NGX_ERROR, [&] {
        const ngx_str_t text = to_ngx(router_variables[index].read(r));
        *value = ngx_http_variable_null_value;
        if (text.len != 0) {
            value->len = text.len & 0xfffffff;
            value->data = text.data;
        }
        return NGX_OK;
    });
}

ngx_int_t add_router_variables(ngx_conf_t* cf) noexcept {
    for (std::size_t i = 0; i < router_variables.size(); ++i) {
        ngx_str_t name = to_ngx(router_variables[i].name);
        ngx_http_variable_t* variable = ngx_http_add_variable(cf, &name, router_variables[i].flags);
        if (variable == nullptr) {
            return NGX_ERROR;
        }
        variable->get_handler = get_router_variable;
        variable->data = i;
    }

    ngx_str_t name = to_ngx("headgate_route_state");
    ngx_http_variable_t* state = ngx_http_add_variable(cf, &name, 0);
    if (state == nullptr) {
        return NGX_ERROR;
    }
    state->get_handler = [](ngx_http_request_t*, ngx_http_variable_value_t*,
                            uintptr_t) -> ngx_int_t { return NGX_ERROR; };
    table_in(cf).state_variable = ngx_http_get_variable_index(cf, &name);
    return table_in(cf).state_variable == NGX_ERROR ? NGX_ERROR : NGX_OK;
}

ngx_int_t add_router_hooks(ngx_conf_t* cf) noexcept {
    if (!table_in(cf).in_use) {
        return NGX_OK;
    }
    auto* core = core_config(cf);
    auto* handler = static_cast<ngx_http_handler_pt*>(
        ngx_array_push(&core->phases[NGX_HTTP_REWRITE_PHASE].handlers));
    if (handler == nullptr) {
        return NGX_ERROR;
    }
    *handler = on_rewrite_phase;
    next_body_filter = ngx_http_top_request_body_filter;
    ngx_http_top_request_body_filter = on_request_body;
    next_reply_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = on_reply_headers;
    return NGX_OK;
}

template <void (*read)(ngx_conf_t*, RouteTable&)>
ngx_command_t upstream_command(Text name, ngx_uint_t argument_count) {
    return {to_ngx(name),
            NGX_HTTP_UPS_CONF | argument_count,
            directive<RouteTable, read>,
            NGX_HTTP_MAIN_CONF_OFFSET,
            0,
            nullptr};
}

ngx_command_t router_commands[] = {
    upstream_command<read_service>("headgate_service", NGX_CONF_1MORE),
    upstream_command<read_tls_name>("headgate_tls_name", NGX_CONF_TAKE2),
    upstream_command<read_route>("headgate_route", NGX_CONF_1MORE),
    upstream_command<read_routed>("headgate_routed", NGX_CONF_NOARGS),
    {to_ngx("headgate_router"), NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS,
     directive<RouterLocation, read_router>, NGX_HTTP_LOC_CONF_OFFSET, 0, nullptr},
    ngx_null_command,
};

ngx_http_module_t router_context = {
    .preconfiguration = add_router_variables,
    .postconfiguration = add_router_hooks,
    .create_main_conf = create_config<RouteTable>,
    .init_main_conf =
        [](ngx_conf_t* cf, void* table) {
            return directive<RouteTable, init_services>(cf, nullptr, table);
        },
    .create_srv_conf = nullptr,
    .merge_srv_conf = nullptr,
    .create_loc_conf = create_config<RouterLocation>,
    .merge_loc_conf = nullptr,
};

}  // namespace
}  // namespace headgate::gateway

ngx_module_t ngx_http_headgate_router_module = headgate::gateway::http_module(
    headgate::gateway::router_context, headgate::gateway::router_commands);

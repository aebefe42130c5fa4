#include "ngx_module/router/routed_request.hpp"

#include <algorithm>

#include "ngx_module/router/answer_cache.hpp"
#include "ngx_module/router/header_names.hpp"
#include "shared/routing/path.hpp"

namespace headgate::gateway {
namespace {

// In a variable's slot, which unlike a module's context outlives a redirect to an error page.
RoutedRequest& attach_state(ngx_http_request_t* r, const RouteTable& table) {
    auto* routed = make_in<RoutedRequest>(r->pool);
    ngx_http_variable_value_t& slot = r->variables[table.state_variable];
    slot = {};
    slot.valid = 1;
    slot.data = reinterpret_cast<u_char*>(routed);
    return *routed;
}

// The service gets the caller's own encoding, less the prefix and with runs of slashes merged, so
// that it sees the very segments that were matched.
void set_upstream_uri(ngx_http_request_t* r, RoutedRequest& routed) {
    const std::size_t stripped = routing::prefix_length(routed.path, routed.target->strip_prefix);
    routed.prefix = routed.path.substr(0, stripped);
    while (routed.prefix.starts_with("//")) {
        routed.prefix.remove_prefix(1);
    }
    r->valid_unparsed_uri = 1;
    const std::string_view whole = view(r->unparsed_uri);
    if (stripped == 0 && whole.starts_with('/') &&
        routed.path.find("//") == std::string_view::npos) {
        return;
    }
    std::string uri = '/' + std::string(routed.path.substr(stripped));
    uri.erase(
        std::unique(uri.begin(), uri.end(), [](char a, char b) { return a == '/' && b == a; }),
        uri.end());
    uri += whole.substr(std::min(whole.find('?'), whole.size()));
    r->unparsed_uri = copy_to(r->pool, uri);
}

}  // namespace

std::string_view raw_path(const ngx_http_request_t* r) {
    const std::string_view uri = view(r->unparsed_uri);
    return uri.starts_with('?') ? "/" : uri.substr(0, uri.find('?'));
}

RoutedRequest* routed_request(ngx_http_request_t* r, const RouteTable& table) {
    const ngx_http_variable_value_t& slot = r->variables[table.state_variable];
    return slot.valid ? reinterpret_cast<RoutedRequest*>(slot.data) : nullptr;
}

ngx_int_t route_request(ngx_http_request_t* r, const RouteTable& table) {
    RoutedRequest& routed = attach_state(r, table);
    routed.path = raw_path(r);
    const routing::Match match = table.router.match(view(r->method_name), routed.path);
    switch (match.outcome) {
        case routing::Match::Outcome::none: return NGX_HTTP_NOT_FOUND;
        case routing::Match::Outcome::malformed:
            routed.fault = "The path holds a dot segment, a control character or a stray % or #.";
            return NGX_HTTP_BAD_REQUEST;
        case routing::Match::Outcome::ambiguous:
            routed.fault = "The path's case, semicolon or encoded slash leaves its route in doubt.";
            return NGX_HTTP_BAD_REQUEST;
        case routing::Match::Outcome::found: break;
    }
    routed.target = &table.targets[match.target];
    const Service& service = *routed.target->service;
    if (r->headers_in.content_length_n > service.max_body_bytes) {
        return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
    }
    set_upstream_uri(r, routed);
    fold_underscores(r);

    // As `rewrite ... last` does.
    r->uri =
        to_ngx(may_use_cache(r, *routed.target) ? routed.target->cache_location : service.location);
    r->internal = 1;
    r->uri_changed = 1;
    return NGX_DECLINED;
}

bool count_body(RoutedRequest& routed, const ngx_chain_t* buffers) {
    for (; buffers != nullptr; buffers = buffers->next) {
        routed.body_bytes += ngx_buf_size(buffers->buf);
    }
    return routed.body_bytes <= routed.target->service->max_body_bytes;
}

ngx_int_t enter_upstream(ngx_http_request_t* r, const Service& service) {
    ngx_http_upstream_t* upstream = r->upstream;
    if (upstream->conf->read_timeout != service.timeout) {
        auto* conf = make_in<ngx_http_upstream_conf_t>(r->pool, *upstream->conf);
        conf->read_timeout = conf->send_timeout = conf->next_upstream_timeout = service.timeout;
        // Leaves time to try another server.
        conf->connect_timeout = std::min(conf->connect_timeout, (service.timeout + 1) / 2);
        upstream->conf = conf;
    }
    upstream->upstream = service.upstream;
    return service.upstream->peer.init(r, service.upstream);
}

std::string_view tls_name(const ngx_http_request_t* r, const Service& service) {
    if (r->upstream == nullptr || r->upstream->peer.name == nullptr) {
        return {};
    }
    const auto found = service.tls_names.find(view(*r->upstream->peer.name));
    return found == service.tls_names.end() ? std::string_view() : found->second;
}

}  // namespace headgate::gateway

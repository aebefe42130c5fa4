#include "ngx_module/router/answer_cache.hpp"

#include <algorithm>
#include <array>

#include "shared/callers/names.hpp"

namespace headgate::gateway {
namespace {

// These differ between requests that are otherwise the same.
constexpr std::array<std::string_view, 8> incidental_headers{
    "connection",      "x-request-id",      "traceparent",   "tracestate",
    "x-amzn-trace-id", "if-modified-since", "if-none-match", "x-cloud-trace-context"};

// The cache would hold the events back.
bool asks_for_events(ngx_http_request_t* r) {
    bool asks = false;
    for_each_header(r->headers_in.headers, [&](const ngx_table_elt_t& header) {
        asks |= lower_name(header) == "accept" &&
                view(header.value).find("text/event-stream") != std::string_view::npos;
    });
    return asks;
}

}  // namespace

bool may_use_cache(ngx_http_request_t* r, const routing::Route& route) {
    const ngx_http_headers_in_t& in = r->headers_in;
    return route.cache_seconds != 0 && (r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD)) != 0 &&
           in.content_length_n <= 0 && !in.chunked && in.upgrade == nullptr && !asks_for_events(r);
}

std::string request_digest(ngx_http_request_t* r, const routing::Route& route) {
    std::string text = std::to_string(route.cache_seconds).append(view(r->request_line));
    for_each_header(r->headers_in.headers, [&](const ngx_table_elt_t& header) {
        const std::string_view name = lower_name(header);
        if (std::ranges::find(incidental_headers, name) == incidental_headers.end()) {
            text.append("\n").append(name).append(":").append(view(header.value));
        }
    });
    return short_digest(text);
}

void set_time_in_cache(ngx_http_request_t* r, const routing::Route& route) {
    ngx_http_cache_t* cache = r->cache;
    if (cache == nullptr || r->cached) {
        return;
    }
    const time_t latest = ngx_time() + route.cache_seconds;
    const time_t asked = cache->valid_sec != 0 ? cache->valid_sec : latest;
    cache->valid_sec = r->headers_out.status == NGX_HTTP_OK ? std::min(asked, latest) : 0;
    cache->updating_sec = cache->error_sec = 0;  // never served stale
}

}  // namespace headgate::gateway

#include "ngx_module/router/method_override.hpp"

#include <algorithm>

#include "ngx_module/http/fields.hpp"
#include "ngx_module/router/request_headers.hpp"
#include "shared/routing/route.hpp"

namespace headgate::gateway {
namespace {

bool is_override(std::string_view name) {
    return name == "x-http-method-override" || name == "x-http-method" ||
           name == "x-method-override";
}

// Empty unless it could stand in a request line that nginx accepts.
std::string method_in(std::string_view text) {
    std::string method(text);
    std::ranges::transform(method, method.begin(),
                           [](char c) { return static_cast<char>(ngx_toupper(c)); });
    const bool is_word = std::ranges::all_of(
        method, [](char c) { return (c >= 'A' && c <= 'Z') || c == '_' || c == '-'; });
    return is_word && method != "TRACE" && method != "CONNECT" ? method : "";
}

// Frameworks pass over a value that is no method, and so some services use the name for their own.
std::string method_in_parameter(std::string_view text) {
    constexpr std::size_t longest_encoded = 64;
    if (text.size() > longest_encoded || !(text.starts_with('_') || text.starts_with('%'))) {
        return {};
    }
    std::string decoded;
    routing::percent_decode(text, decoded);
    const http::Attribute parameter(decoded);
    std::string method = parameter.is("_method") ? method_in(parameter.value) : "";
    return routing::is_known_method(method) ? method : "";
}

}  // namespace

std::optional<std::string> overriding_method(ngx_http_request_t* r) {
    std::optional<std::string> found;
    const auto note = [&](const std::string& method) {
        found = found.value_or(method) == method ? method : "";
    };
    for_each_header(r->headers_in.headers, [&](ngx_table_elt_t& header) {
        if (!is_override(lower_name(header)) || header.value.len == 0) {
            return;
        }
        // Only a POST tunnels methods of a framework's own, such as OData's MERGE.
        const std::string method = method_in(view(header.value));
        const bool counts = r->method == NGX_HTTP_POST || routing::is_known_method(method);
        if (counts) {
            note(method);
        }
        if (!counts || view(header.key).find('_') != std::string_view::npos) {
            drop_header(header);
        }
    });
    if (r->method == NGX_HTTP_POST) {
        routing::for_each_piece(view(r->args), "&;", [&](std::string_view parameter) {
            if (const std::string method = method_in_parameter(parameter); !method.empty()) {
                note(method);
            }
        });
    }
    return found;
}

}  // namespace headgate::gateway

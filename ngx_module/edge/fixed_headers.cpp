#include "ngx_module/edge/fixed_headers.hpp"

#include "ngx_module/http/fields.hpp"

namespace headgate::edge {

void FixedHeaders::add(std::string_view name, std::string_view value) {
    const bool is_list = http::equal_in_any_case(name, "set-cookie") ||
                         http::equal_in_any_case(name, "vary") ||
                         http::equal_in_any_case(name, "link");
    headers_.push_back({name, value, !is_list});
}

void FixedHeaders::apply_to(ngx_http_request_t* r) const {
    for (const Header& fixed : headers_) {
        for_each_header(r->headers_out.headers, [&](ngx_table_elt_t& header) {
            if (fixed.replaces && header.hash != 0 &&
                http::equal_in_any_case(view(header.key), fixed.name)) {
                header.hash = 0;
            }
        });
        ngx_table_elt_t& added = add_reply_header(r, fixed.name, fixed.value);
        if (http::equal_in_any_case(fixed.name, "server")) {
            r->headers_out.server = &added;  // or nginx would send its own too
        }
    }
}

}  // namespace headgate::edge

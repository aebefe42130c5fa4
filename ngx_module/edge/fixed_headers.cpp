#include "ngx_module/edge/fixed_headers.hpp"

#include "shared/text/strings.hpp"

namespace headgate::edge {

void FixedHeaders::add(std::string_view name, std::string_view value) {
    const bool is_list = equal_in_any_case(name, "set-cookie") || equal_in_any_case(name, "vary") ||
                         equal_in_any_case(name, "link");
    headers_.push_back({name, value, !is_list});
}

void FixedHeaders::apply_to(ngx_http_request_t* r) const {
    for (const Header& fixed : headers_) {
        for_each_header(r->headers_out.headers, [&](ngx_table_elt_t& header) {
            if (fixed.replaces && header.hash != 0 &&
                equal_in_any_case(view(header.key), fixed.name)) {
                header.hash = 0;
            }
        });
        ngx_table_elt_t& added = add_reply_header(r, fixed.name, fixed.value);
        if (equal_in_any_case(fixed.name, "server")) {
            r->headers_out.server = &added;  // or nginx would send its own too
        }
    }
}

}  // namespace headgate::edge

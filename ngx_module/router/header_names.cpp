#include "ngx_module/router/header_names.hpp"

#include <algorithm>

namespace headgate::gateway {

void fold_underscores(ngx_http_request_t* r) {
    for_each_header(r->headers_in.headers, [&](ngx_table_elt_t& header) {
        const std::string_view sent = lower_name(header);
        if (sent.find('_') == std::string_view::npos) {
            return;
        }
        ngx_str_t folded = copy_to(r->pool, sent);
        std::replace(folded.data, folded.data + folded.len, '_', '-');
        // The gateway itself reads this one, as a variable, which would take any spelling.
        if (view(folded) == "x-forwarded-proto") {
            header.key = folded = to_ngx("forwarded");
        }
        header.lowcase_key = folded.data;
        header.hash = ngx_hash_key(folded.data, folded.len);
    });
}

}  // namespace headgate::gateway

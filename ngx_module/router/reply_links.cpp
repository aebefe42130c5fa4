#include "ngx_module/router/reply_links.hpp"

#include "ngx_module/http/link_rewriter.hpp"
#include "ngx_module/router/router_config.hpp"

namespace headgate::gateway {

void rewrite_reply_links(ngx_http_request_t* r, const routing::ServiceConfig& service,
                         std::string_view host_name, std::string_view prefix) {
    const auto is_routed = [&](std::string_view path) {
        const routing::Router& router = router_config(r).live->router();
        return router.match("GET", path, host_name).outcome != routing::Match::Outcome::none ||
               router.match(view(r->method_name), path, host_name).outcome !=
                   routing::Match::Outcome::none;
    };
    for_each_header(r->headers_out.headers, [&](ngx_table_elt_t& header) {
        if (header.hash == 0 || !http::LinkRewriter::has_links(view(header.key))) {
            return;
        }
        const ngx_table_elt_t* host = r->headers_in.host;
        const http::LinkRewriter rewriter(
            {service.instances, prefix, host != nullptr ? view(host->value) : "", is_routed});
        if (const auto value = rewriter.rewrite(view(header.key), view(header.value))) {
            header.value = copy_to(r->pool, *value);
        }
    });
}

}  // namespace headgate::gateway

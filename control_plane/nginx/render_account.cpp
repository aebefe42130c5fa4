// `selfService`. nginx checks the key and limits the consumer, and the daemon answers.

#include "control_plane/nginx/render_parts.hpp"
#include "control_plane/settings/callers.hpp"

namespace headgate {

void render_account_resources(ConfigText& out, const RenderInput& input) {
    const Plan plan = self_service_plan();
    for (const Limit& limit : plan.limits) {
        out.add("headgate_plan {} {}", plan.name, format_limit(limit));
    }
    // Capped, so that callers cannot crowd heartbeats out of the daemon.
    out.block("upstream headgate_accounts", [&] {
        out.add("zone headgate_accounts 64k");
        out.add("server {} max_conns=16",
                quoted_word("unix:" + input.site.admin_socket().string()));
    });
}

void render_account_location(ConfigText& out, const Settings& settings) {
    out.block(fmt::format("location = {}", settings.self_service), [&] {
        out.add("headgate_auth required");
        out.add("headgate_limit {} key=@caller", self_service_plan().name);
        out.add("proxy_pass http://headgate_accounts/account");
        out.add("proxy_pass_request_headers off");
        out.add("proxy_pass_request_body off");
        out.add("proxy_set_header X-Headgate-Account key=$headgate_key_id");
        out.add("proxy_set_header Connection close");
        out.add("proxy_set_header Content-Length \"\"");
        out.add("proxy_set_header Transfer-Encoding \"\"");
    });
}

}  // namespace headgate

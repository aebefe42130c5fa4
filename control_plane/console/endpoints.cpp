#include "control_plane/console/endpoints.hpp"

#include <nlohmann/json.hpp>

#include "control_plane/console/report.hpp"
#include "embedded/status_chart_js.hpp"
#include "embedded/status_index_html.hpp"
#include "embedded/status_page_css.hpp"
#include "embedded/status_page_js.hpp"
#include "embedded/status_tables_js.hpp"
#include "embedded/status_traffic_js.hpp"

namespace headgate {
namespace {

struct PageFile {
    std::string_view name;  // under /status/
    std::string_view type;
    std::string_view content;
};

constexpr std::array<PageFile, 6> page_files{{
    {"", "text/html", embedded::status_index_html},
    {"page.css", "text/css", embedded::status_page_css},
    {"page.js", "text/javascript", embedded::status_page_js},
    {"chart.js", "text/javascript", embedded::status_chart_js},
    {"tables.js", "text/javascript", embedded::status_tables_js},
    {"traffic.js", "text/javascript", embedded::status_traffic_js},
}};

// The page holds the admin token. So it runs only its own scripts, turns no text into markup, talks
// to no other site, submits no form and is not framed.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

void get_page_file(const Request& request, const Respond& respond) {
    const auto* file = std::ranges::find(page_files, request.segment(1), &PageFile::name);
    if (file == page_files.end()) {
        respond(problem(404, "the status page has no such file"));
        return;
    }
    respond({200,
             fmt::format("{}; charset=utf-8", file->type),
             std::string(file->content),
             {{"Content-Security-Policy", page_policy},
              {"X-Content-Type-Options", "nosniff"},
              {"Cache-Control", "no-cache"}}});
}

}  // namespace

void add_status_endpoints(AdminApi& api, const Node& node, Presence& presence, WriteProbe& writes) {
    api.add("GET", "/status", Access::open, get_page_file);
    api.add("GET", "/status/{file}", Access::open, get_page_file);
    api.add(
        "GET", "/internal/status", Access::admin,
        [&node, &presence, &writes](const Request&, const Respond& respond) {
            const auto answer = [&node, &writes, respond](const Json& nodes) {
                respond(json_response(200, {{"nodes", nodes},
                                            {"redis", redis_report(node, writes)},
                                            {"disk", disk_report(node)},
                                            {"planDisagreements", node.plans.disagreements()}}));
            };
            writes.ask([&presence, answer] { presence.list(answer); });
        });
}

}  // namespace headgate

#include "control_plane/console/page_files.hpp"

#include <algorithm>

#include "control_plane/console/assets/console_assets.hpp"

namespace headgate {
namespace {

// The page holds an admin token. So it runs only its own scripts, turns no text into markup, talks
// to no other site, submits no form and is not framed.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

std::string_view media_type_of(std::string_view file) {
    return file.ends_with(".js")     ? "text/javascript"
           : file.ends_with(".css")  ? "text/css"
           : file.ends_with(".html") ? "text/html"
                                     : "text/plain";
}

void get_page_file(const Request& request, const Respond& respond) {
    const std::string name = request.segment(1).empty() ? "index.html" : request.segment(1);
    const auto files = console_assets();
    const auto file = std::ranges::find(files, name, &docs::Asset::name);
    if (file == files.end()) {
        respond(problem(404, "the console has no such file"));
        return;
    }
    respond({200,
             fmt::format("{}; charset=utf-8", media_type_of(name)),
             std::string(file->content),
             {{"Content-Security-Policy", page_policy},
              {"X-Content-Type-Options", "nosniff"},
              {"Cache-Control", "no-cache"}}});
}

}  // namespace

void add_page_files(AdminApi& api) {
    api.add("GET", "/status", Access::open, get_page_file);
    api.add("GET", "/status/{file}", Access::open, get_page_file);
}

}  // namespace headgate

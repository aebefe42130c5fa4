#include <nlohmann/json.hpp>

#include "control_plane/client/actions.hpp"
#include "control_plane/client/table.hpp"

namespace headgate::actions {

void show_audit(const Session& session, const AdminClient::Query& query) {
    const std::string reply = session.admin.get("/internal/audit", query);
    if (session.json) {
        fmt::print("{}", reply);
        return;
    }
    Json page = parse_json(reply);
    for (Json& event : page.at("events")) {
        event["details"] = event["details"].empty() ? Json() : Json(json_text(event["details"]));
    }
    print_table(page["events"], {{"TIME", "time"},
                                 {"ACTOR", "actor"},
                                 {"FROM", "address"},
                                 {"ACTION", "action"},
                                 {"TARGET", "target"},
                                 {"DETAILS", "details"}});
    if (const auto next = Field(page)["next"].optional_text()) {
        fmt::print("For earlier events add --after {}\n", *next);
    }
}

}  // namespace headgate::actions

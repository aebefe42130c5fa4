#include "control_plane/client/listing.hpp"

#include <nlohmann/json.hpp>

namespace headgate::actions {

void for_each_item(const Session& session, const Listing& listing,
                   const std::function<void(Json&)>& take) {
    AdminClient::Query query{{"consumer", listing.consumer}, {"limit", "1000"}};
    do {
        Json page = parse_json(session.admin.get(listing.path, query));
        std::ranges::for_each(page.at(listing.member), std::cref(take));
        query["after"] = Field(page)["next"].optional_text().value_or("");
    } while (!query["after"].empty());
}

void print_listing(const Session& session, const Listing& listing, void (*print_items)(Json)) {
    if (session.json) {
        std::string list;
        for_each_item(session, listing,
                      [&](const Json& item) { list += (list.empty() ? "" : ",\n") + item.dump(); });
        fmt::print("[{}]\n", list);
        return;
    }
    Json items = Json::array();
    for_each_item(session, listing, [&](Json& item) { items.push_back(std::move(item)); });
    print_items(std::move(items));
}

}  // namespace headgate::actions

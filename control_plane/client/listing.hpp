#pragma once

// The admin API's lists that come in pages.

#include "control_plane/client/actions.hpp"

namespace headgate::actions {

struct Listing {
    std::string path;
    std::string member;    // of a page, that holds the items
    std::string consumer;  // empty for all
};

void for_each_item(const Session& session, const Listing& listing,
                   const std::function<void(Json&)>& take);

// As one JSON array, or else with `print_items`.
void print_listing(const Session& session, const Listing& listing, void (*print_items)(Json));

}  // namespace headgate::actions

#pragma once

#include "control_plane/openapi/merge/merge.hpp"

namespace headgate::docs {

// Hosts that have the same documentation.
struct HostView {
    std::vector<std::string> host_keys;
    std::set<std::string> services;  // those that name such a host; the others apply too
};

// One for each set of hosts that has anything to show, by a text that describes it.
std::map<std::string, HostView> host_views(const openapi::Services& services);

openapi::Services services_for_any_host(const openapi::Services& services);

}  // namespace headgate::docs

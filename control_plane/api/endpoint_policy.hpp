#pragma once

#include "control_plane/settings/settings.hpp"

namespace headgate {

struct EndpointPolicy {
    Role role;           // the least that a named token needs
    std::string action;  // its name in the audit trail; empty if it stays out
};

// An endpoint that the table lacks is for admins alone, and is audited unless it is a GET.
EndpointPolicy policy_for(std::string_view method, std::string_view path);

}  // namespace headgate

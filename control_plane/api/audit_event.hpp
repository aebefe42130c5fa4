#pragma once

#include "control_plane/api/admin_api.hpp"

namespace headgate {

// What the audit trail says of a request that succeeded. It takes only members that are known to
// hold no secret, so a new endpoint cannot leak one.
Json audit_event(const AdminApi::Operation& operation, const std::string& actor,
                 const Request& request, const Response& response);

}  // namespace headgate

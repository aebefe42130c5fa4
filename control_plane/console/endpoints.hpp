#pragma once

#include "control_plane/api/admin_api.hpp"
#include "control_plane/console/presence.hpp"
#include "control_plane/console/store_health.hpp"

namespace headgate {

// The status page, whose files hold no data, and /internal/status, which needs the admin token.
void add_status_endpoints(AdminApi& api, const Node& node, Presence& presence, WriteProbe& writes);

}  // namespace headgate

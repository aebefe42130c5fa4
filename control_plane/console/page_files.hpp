#pragma once

#include "control_plane/api/admin_api.hpp"

namespace headgate {

// The console's page, at /status. Its files hold no data, and need no token.
void add_page_files(AdminApi& api);

}  // namespace headgate

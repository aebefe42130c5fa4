#pragma once

// `selfService`: nginx checks a caller's key on the public listener, and passes its id on.

#include "control_plane/api/admin_api.hpp"
#include "control_plane/api/node.hpp"

namespace headgate {

// Never true of what came through the admin listener, whatever its headers.
bool is_self_service(const Request& request);

// `api` takes those requests, and has no other endpoint.
void add_account_endpoint(AdminApi& api, const Node& node);

}  // namespace headgate

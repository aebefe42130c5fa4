#pragma once

#include <stop_token>

#include "control_plane/net/destination_guard.hpp"
#include "control_plane/settings/jwt_settings.hpp"
#include "shared/jwt/key_set.hpp"

namespace headgate::jwt {

struct KeyOrder {
    std::string issuer;  // as in `iss`
    KeySource source;
    DestinationGuard guard;
    std::string ca_file;
};

// Blocks, for a few seconds at most. Throws with the cause.
KeySet fetch_keys(const KeyOrder& order, const std::stop_token& stop);

}  // namespace headgate::jwt

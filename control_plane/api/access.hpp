#pragma once

#include "control_plane/api/http.hpp"
#include "control_plane/settings/settings.hpp"

namespace headgate {

enum class Access : std::uint8_t {
    open,
    registrar,  // services: by any token, a listed network, or a listener on loopback
    service,    // as a registrar, but where services have tokens only for its own instance or name
    admin,      // by the admin token alone
};

// In /internal/service/{name}.
inline constexpr std::size_t service_name_segment = 2;

// Nothing if the request may go on. `admin.token` is the token in force.
std::optional<Response> refusal(const Request& request, Access access, const AdminSettings& admin);

}  // namespace headgate

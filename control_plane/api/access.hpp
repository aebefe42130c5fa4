#pragma once

#include "control_plane/api/http.hpp"
#include "control_plane/settings/settings.hpp"

namespace headgate {

enum class Access : std::uint8_t {
    open,
    registrar,  // services: by any token, a listed network, or a listener on loopback
    service,    // as a registrar, but where services have tokens only for its own instance or name
    admin,      // by the admin token, or a named one with the endpoint's role
};

// In /internal/service/{name}.
inline constexpr std::size_t service_name_segment = 2;

// Nothing if the request may go on. `admin.token` is the token in force.
std::optional<Response> refusal(const Request& request, Access access, Role role,
                                const AdminSettings& admin);

// Of the requests to a service's endpoints, those by which an instance comes or goes.
bool is_instance_request(const Request& request);

// Whose token the request bears, for the audit trail.
std::string actor_of(const Request& request, const AdminSettings& admin);

}  // namespace headgate

#pragma once

// From a JWT to its caller. docs/jwt.md has the rules.

#include "ngx_module/gate/request_context.hpp"

namespace headgate {

// Settles the identity of a request that has a token, or refuses it. Returns false if the request
// has been parked; call it again then.
[[gnu::noinline]] bool settle_token(RequestContext& ctx, const Caller& address);

// WWW-Authenticate for a request that is refused, as RFC 6750 has it. Empty if it needs none. Lives
// as long as the request.
[[gnu::noinline]] std::string_view challenge_for(const RequestContext& ctx);

// For the control plane: a line for each issuer, with its name and a number that changes when its
// keys should be fetched again.
std::string_view refetch_requests_variable(ngx_http_request_t* r);

}  // namespace headgate

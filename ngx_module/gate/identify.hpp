#pragma once

#include "ngx_module/gate/request_context.hpp"

namespace headgate {

// Finds who is calling, and sets the context's identity or its refusal. Returns false if the
// request has been parked. Afterwards the request's headers hold no issued key, and say of the
// caller only what the gateway has found.
[[gnu::noinline]] bool identify(RequestContext& ctx, const AuthRule& rule);

// Makes the consumer in the identity's `answer` its caller. False if that has refused the request.
bool take_consumer(RequestContext& ctx);

// Refuses an identified caller that lacks what is required, unless it is refused already.
[[gnu::noinline]] void authorize(RequestContext& ctx, const routing::Requirement& requirement);

// For an identified request that is refused. Keys that match a pattern use up their address's
// lookups only then: while they are admitted, the ceiling bounds them.
[[gnu::noinline]] void note_refusal(RequestContext& ctx);

}  // namespace headgate

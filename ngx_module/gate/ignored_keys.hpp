#pragma once

// Where keys are ignored, they are still kept from the service. A bearer token may be one, or may
// be the service's own, and only a look-up can tell.

#include "ngx_module/gate/key_headers.hpp"
#include "ngx_module/gate/request_context.hpp"

namespace headgate {

// Returns false if the request has to wait, and `conclude_ignored_token` is then still to come.
bool remove_ignored_keys(RequestContext& ctx, const SentKey& sent, const Caller& address);

// Once the answer for `Identity::ignored_token` is there.
void conclude_ignored_token(RequestContext& ctx, const Caller& address);

}  // namespace headgate

#pragma once

// The counters of a consumer that has limits or a billing day of its own. They are made for each
// request, from what its key's entry holds, so a worker keeps nothing for any one consumer.

#include <span>

#include "ngx_module/gate/request_context.hpp"

namespace headgate {

// In place of `plan.counters`, for the identified consumer. They live as long as the request.
[[gnu::noinline]] std::span<const NamedCounter> own_counters(const RequestContext& ctx,
                                                             const PlanConfig& plan);

// Such a counter has only its `capacity_text` until a reply needs more.
const NamedCounter& with_all_texts(ngx_http_request_t* r, const NamedCounter& counter);

}  // namespace headgate

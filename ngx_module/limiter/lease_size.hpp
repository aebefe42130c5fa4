#pragma once

#include "ngx_module/limiter/lease.hpp"

namespace headgate {

// How many tokens a sync asks for ahead of demand. Call once for each, since it ages
// `lease.demand`. The answer trades calls to Redis against stranded tokens; the limit holds
// whatever it is.
Tokens spare_for(Lease& lease, const Limit& limit, const Errand& errand, Millis life, Millis now);

}  // namespace headgate

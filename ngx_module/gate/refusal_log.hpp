#pragma once

#include <map>
#include <string_view>

#include "shared/text/units.hpp"

namespace headgate {

class RequestContext;

// Puts the cause of the gate's 503s into the error log: a line a second at most for each cause, so
// that a flood of one hides no other.
class RefusalLog {
public:
    // For any request that is refused.
    [[gnu::noinline]] void note(const RequestContext& ctx);

private:
    std::map<std::string_view, Millis> quiet_until_;  // by cause
};

}  // namespace headgate

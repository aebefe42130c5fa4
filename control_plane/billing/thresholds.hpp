#pragma once

// Which events a consumer's allowances call for, without I/O.

#include <limits>

#include "control_plane/billing/outbox.hpp"
#include "control_plane/consumers/consumer.hpp"
#include "control_plane/consumers/counters.hpp"

namespace headgate::billing {

struct Findings {
    std::vector<Notice> notices;  // for every threshold that is reached, raised before or not

    // No other is reached before this many more units are admitted. Zero or less if requests that
    // are admitted already may reach one.
    Tokens headroom = std::numeric_limits<Tokens>::max();
};

// Whether a limit has thresholds.
bool is_watched(const Limit& limit);

// A quota is used up, and credits are low at the latest, when less than `lowest_cost` is left.
void check_thresholds(const Consumer& consumer, const Allowance& allowance, Tokens lowest_cost,
                      Millis now, Findings& findings);

}  // namespace headgate::billing

#include "ngx_module/limiter/lease_size.hpp"

#include <algorithm>

namespace headgate {
namespace {

// A lease covers about this much of the node's demand.
constexpr Millis demand_horizon = 400;

// While that is a slight part of the limit, it covers several times more, and lasts until it
// expires.
constexpr Tokens generous_horizons = 6;

// Requests closer together than this may be a single batch, and show no pace.
constexpr Millis shortest_sample = 50;

constexpr Tokens requests_worth_a_call = 40;

Tokens size_for(const Limit& limit, Tokens demand, Tokens unit, Millis since_last) {
    if (limit.kind != LimitKind::rate) {
        return std::clamp(limit.capacity / 1000, demand, demand * generous_horizons);
    }
    // Spends that wait to be reported cost a burst some refill. A hot key can afford more reports.
    const Tokens small = std::min(demand / 3, limit.capacity / 16);
    const Tokens least = std::min(demand, std::max(small, requests_worth_a_call * unit));
    // A lease that went in a part of the horizon shows a demand that the average has yet to learn.
    const Tokens haste = demand_horizon / std::clamp(since_last, shortest_sample, demand_horizon);
    return std::clamp(limit.capacity / 32, least, demand * generous_horizons * haste);
}

}  // namespace

Tokens spare_for(Lease& lease, const Limit& limit, const Errand& errand, Millis life, Millis now) {
    const Millis since_last = -lease.asked_at.ahead_of(now);
    const auto fading =
        static_cast<float>(demand_horizon) / static_cast<float>(demand_horizon + since_last);
    lease.demand = since_last < life ? lease.demand * fading : 0;
    if (errand.purpose == Purpose::hand_back || errand.no_spare || lease.demand == 0) {
        return 0;
    }
    if (limit.kind == LimitKind::concurrency) {
        return std::max<Tokens>(lease.overdraft, 1);
    }
    const auto demand = static_cast<Tokens>(std::min(lease.demand, static_cast<float>(max_cost)));
    return std::min(size_for(limit, std::max(demand, 2 * errand.unit), errand.unit, since_last),
                    max_cost);
}

}  // namespace headgate

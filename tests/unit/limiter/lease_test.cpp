#include "ngx_module/limiter/lease.hpp"

#include <catch2/catch.hpp>

using namespace headgate;

namespace {

constexpr Millis start = 10 * second_ms;

// What a node asks for ahead of demand, when a key's second request comes `gap` after its first.
Tokens spare_for_second_request(const Limit& limit, Millis gap) {
    Entry entry{};
    const Errand errand{.purpose = Purpose::serve, .need = 1, .unit = 1};
    const SyncRequest first = begin_sync(entry, limit, errand, {}, start);
    finish_sync(entry, first, {.held = 1, .free = limit.capacity - 1, .lease = first.lease}, start);
    spend_from_lease(entry, limit, 1, second_ms, start);
    return begin_sync(entry, limit, errand, {}, start + gap).spare;
}

}  // namespace

TEST_CASE("a new key's lease follows its pace, not the size of its limit") {
    const Tokens rate = GENERATE(10'000, 10'000'000);
    const Limit limit{LimitKind::rate, rate, rate, second_ms};
    CHECK(spare_for_second_request(limit, 500) == 12);
    CHECK(spare_for_second_request(limit, 20) == 96);
}

TEST_CASE("a rate that is overdrawn past 32 bits still owes a whole bucket") {
    const Limit limit{LimitKind::rate, max_rate, max_rate, second_ms};
    Entry entry{};
    constexpr Tokens cost = Tokens{1} << 29U;
    for (Millis second = 1; second <= 8; ++second) {
        REQUIRE(can_overdraw(entry, limit, cost));
        overdraw(entry, limit, cost, second * second_ms);
    }
    const SyncRequest report = begin_sync(entry, limit, {.purpose = Purpose::hand_back}, {}, start);
    CHECK(report.overdraft >= limit.capacity);
    CHECK(report.spent_total == report.overdraft);
}

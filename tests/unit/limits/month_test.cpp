#include <catch2/catch.hpp>

#include <chrono>

#include "shared/limits/month.hpp"

namespace headgate {
namespace {

Millis start_of_day(int year, int month, int day) {
    using namespace std::chrono;
    return sys_days(std::chrono::year(year) / month / day).time_since_epoch().count() * day_ms;
}

}  // namespace

TEST_CASE("a month from the 31st starts on the last day of a shorter one") {
    CHECK(billing_month(start_of_day(2027, 1, 31), 31).end == start_of_day(2027, 2, 28));
    CHECK(billing_month(start_of_day(2027, 2, 28), 31).end == start_of_day(2027, 3, 31));
    CHECK(billing_month(start_of_day(2028, 2, 28), 31).end == start_of_day(2028, 2, 29));
    CHECK(billing_month(start_of_day(2028, 1, 14), 15).start == start_of_day(2027, 12, 15));
}

TEST_CASE("billing months follow each other without a gap") {
    const auto first_day = static_cast<std::uint8_t>(GENERATE(range(0, 32)));
    Month month = billing_month(start_of_day(2027, 1, 1), first_day);
    for (int count = 0; count < 50; ++count) {
        REQUIRE(billing_month(month.end - 1, first_day).start == month.start);
        const Month next = billing_month(month.end, first_day);
        REQUIRE(next.start == month.end);
        REQUIRE(next.end - next.start >= 28 * day_ms);
        month = next;
    }
}

}  // namespace headgate

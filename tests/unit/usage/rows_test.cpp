#include "shared/usage/rows.hpp"

#include <map>
#include <random>

#include <catch2/catch.hpp>

#include "shared/usage/layout.hpp"

using namespace headgate::usage;

TEST_CASE("a table sums rows in any order, and takes the largest of copies") {
    std::mt19937_64 random(GENERATE(1U, 2U, 3U));
    using Rows = std::map<std::tuple<std::string, std::string, Day>, std::uint64_t>;
    const DayRange range{20'005, 20'030};
    Rows expected;
    std::array<Table, 2> halves;
    for (int i = 0; i < 3000; ++i) {
        const std::string consumer = std::to_string(random() % 20);
        const std::string plan = random() % 2 == 0 ? "pro" : "";
        const auto day = static_cast<Day>(20'000 + (random() % 40));
        const std::uint64_t units = random() >> (random() % 64);
        std::string row;
        append_row(row, {consumer, "shop", plan, "key"}, day, {1, units, 0});
        halves.at(random() % 2).add_all(row);
        if (range.holds(day)) {
            std::uint64_t& sum = expected[{consumer, plan, day}];
            sum = plan.empty() ? std::max(sum, units) : sum + units;
        }
    }
    Table whole;
    whole.add_all(halves[0].packed() + halves[1].packed(), range);
    Rows found;
    whole.for_each([&](const Series& series) {
        for (DayCursor cursor(series.days); !cursor.done(); cursor.advance()) {
            found[{std::string(series.labels.consumer), std::string(series.labels.plan),
                   cursor.day()}] = cursor.counts().units;
        }
    });
    CHECK(found == expected);
}

TEST_CASE("months follow the calendar") {
    constexpr Day leap_day = 19'782;
    CHECK(month_name(leap_day) == "2024-02");
    CHECK(month_around(leap_day).first == leap_day - 28);
    CHECK(month_around(leap_day - 28).last == leap_day);
    CHECK(month_around(0).last == 30);
}

// Stored totals depend on it. 0x31c3 is the check value of Redis's CRC-16.
TEST_CASE("a consumer's partition is the low byte of its slot") {
    CHECK(partition_of("123456789") == 0xc3);
}

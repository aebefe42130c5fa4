#include <iostream>
#include <span>
#include <string_view>
#include <vector>

#include "shared/text/units.hpp"
#include "tests/simulator/accuracy.hpp"
#include "tests/simulator/checker.hpp"
#include "tests/simulator/storm.hpp"

namespace headgate::simulator {
namespace {

constexpr std::string_view usage =
    "simulator storm FIRST_SEED COUNT   check the promise under faults\n"
    "simulator accuracy                 compare with a perfect bucket\n";

int run_storms(std::int64_t first, std::int64_t count) {
    std::size_t decisions = 0;
    for (std::int64_t seed = first; seed < first + count; ++seed) {
        try {
            decisions += run_storm(static_cast<std::uint64_t>(seed));
        } catch (const std::exception& violation) {
            std::cerr << violation.what() << "\nReplay it with: simulator storm " << seed << " 1\n";
            return 1;
        }
    }
    std::cerr << count << " storms and " << decisions << " decisions kept the promise\n";
    return 0;
}

int run(const std::vector<std::string_view>& words) {
    if (words.size() == 1 && words[0] == "accuracy") {
        return report_accuracy(std::cout) ? 0 : 1;
    }
    if (words.size() == 3 && words[0] == "storm") {
        return run_storms(parse_count("the seed", words[1], 0, INT32_MAX),
                          parse_count("the count", words[2], 1, INT32_MAX));
    }
    std::cerr << usage;
    return 2;
}

}  // namespace
}  // namespace headgate::simulator

int main(int argc, char** argv) {
    try {
        return headgate::simulator::run({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}

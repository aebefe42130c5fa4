#include "shared/routing/host.hpp"

#include <algorithm>
#include <catch2/catch.hpp>
#include <random>

#include "shared/routing/router.hpp"

using namespace headgate;
using namespace headgate::routing;

TEST_CASE("a Host header names one host, or none", "[hosts]") {
    CHECK(host_name_in("a-b.test.:80") == "a-b.test");
    CHECK(host_name_in("[::1]:80") == "[::1]");
    CHECK(host_name_in("[::1]") == "[::1]");
    for (const char* text : {"", ".", "..", ":80", "a:b", "a..", "a/b", "[/]", "[a]b]", "*.a"}) {
        CHECK(!host_name_in(text));
    }
}

TEST_CASE("the most specific host wins, as routes come and go", "[hosts]") {
    // From the most specific for "a.b.c" to the least, and then some that do not match it.
    const std::vector<std::string> hosts{"a.b.c", "*.b.c", "*.c", "", "b.c", "*.a.b.c", "*.b"};
    constexpr std::size_t matching = 4;
    const std::vector<Pattern> patterns{Pattern("/**"), Pattern("/x/*"), Pattern("/x/y")};
    std::mt19937 random(1);
    std::vector<bool> is_there(hosts.size());
    Router router;
    for (int step = 0; step < 1000; ++step) {
        const std::size_t i = random() % hosts.size();
        is_there[i] = !is_there[i];
        if (is_there[i]) {
            router.add(patterns[i % patterns.size()], {}, i, hosts[i]);
        } else {
            router.remove(patterns[i % patterns.size()], i, hosts[i]);
        }
        const auto first = static_cast<std::size_t>(
            std::find(is_there.begin(), is_there.end(), true) - is_there.begin());
        REQUIRE(router.match("GET", "/x/y", "a.b.c") ==
                (first < matching ? Match{Match::Outcome::found, first} : Match{}));
    }
}

#include "shared/routing/router.hpp"

#include <catch2/catch.hpp>
#include <optional>
#include <random>

#include "shared/routing/path.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;
using namespace headgate::routing;

namespace {

// The pattern that takes the path, or the reason why none does.
std::string routed(const std::vector<std::string>& patterns, std::string_view path) {
    Router router;
    for (std::size_t i = 0; i < patterns.size(); ++i) {
        router.add(Pattern(patterns[i]), {}, i);
    }
    const Match match = router.match("GET", path);
    switch (match.outcome) {
        case Match::Outcome::found: return patterns[match.target];
        case Match::Outcome::none: return "none";
        case Match::Outcome::malformed: return "malformed";
        default: return "ambiguous";
    }
}

}  // namespace

TEST_CASE("the most specific pattern wins in any order") {
    std::vector<std::string> patterns{"/**", "/a", "/a/**", "/a/**/z", "/a/:id", "/a/b"};
    do {
        REQUIRE(routed(patterns, "/") == "/**");
        REQUIRE(routed(patterns, "/a/") == "/a");
        REQUIRE(routed(patterns, "/a/b") == "/a/b");
        REQUIRE(routed(patterns, "/a/c") == "/a/:id");
        REQUIRE(routed(patterns, "/a/c/d") == "/a/**");
        REQUIRE(routed(patterns, "/a/c/d/z") == "/a/**/z");
    } while (std::ranges::next_permutation(patterns).found);
    CHECK(routed({"/a/**"}, "/a") == "/a/**");
    CHECK(routed({"/a/**"}, "/ab") == "none");
    CHECK(routed({"/a/*"}, "/a/") == "none");
}

TEST_CASE("a route that names the method beats one that takes any") {
    Router router;
    router.add(Pattern("/a"), {}, 0);
    router.add(Pattern("/a"), {"GET"}, 1);
    router.add(Pattern("/b"), {"POST"}, 2);
    CHECK(router.match("GET", "/a").target == 1);
    CHECK(router.match("HEAD", "/a").target == 1);
    CHECK(router.match("PUT", "/a").target == 0);
    CHECK(router.match("GET", "/b").outcome == Match::Outcome::none);
}

TEST_CASE("no spelling of a path reaches another route") {
    const std::vector<std::string> patterns{"/api/**", "/api/admin/**", "/file/:name",
                                            "/file/:name/raw"};
    for (const char* path : {"/api/%61dmin", "//api///admin/", "/api/admin/a%2Fb;c"}) {
        CHECK(routed(patterns, path) == "/api/admin/**");
    }
    for (const char* path : {"/api/Admin", "/api/admin;x", "/api/;x/admin", "/api/admin%2Fx",
                             "/api/admin\\x", "/api/ADMIN%3bx", "/file/;x", "/file/a\\b%2Fraw"}) {
        CHECK(routed(patterns, path) == "ambiguous");
    }
    for (const char* path :
         {"/api/./a", "/api/..", "/api/%2e%2E/a", "/api/..;x/a", "/api/a%2f..", "/api/..%5ca",
          "/api/%252e%252e/a", "/api/a%00", "/api/%4", "/api/a#"}) {
        CHECK(routed(patterns, path) == "malformed");
    }
    for (const char* path : {"/api/...", "/api/.well-known", "/api/A;v=1", "/api/100%25"}) {
        CHECK(routed(patterns, path) == "/api/**");
    }
}

TEST_CASE("a parameter may hold a slash, unless a wider route asks for more") {
    // A higher target is stricter.
    const auto outcome = [](std::size_t narrow, std::optional<std::size_t> wide) {
        Router router([](std::size_t a, std::size_t b) { return a >= b; });
        router.add(Pattern("/repos/:id/issues"), {}, narrow);
        if (wide) {
            router.add(Pattern("/**"), {}, *wide);
        }
        return router.match("GET", "/repos/a%2Fb/issues").outcome;
    };
    CHECK(outcome(0, {}) == Match::Outcome::found);
    CHECK(outcome(1, 0) == Match::Outcome::found);
    CHECK(outcome(0, 1) == Match::Outcome::ambiguous);
}

TEST_CASE("repeated slashes stay unless they could lead to another route") {
    Router router;
    router.add(Pattern("/v1/api/**"), {}, 0);
    router.add(Pattern("/v1/api/public/**"), {}, 1);
    router.add(Pattern("/v1/api/:tenant/admin"), {}, 2);
    CHECK(router.may_keep_slashes("GET", "/v1/api/public/a//b//", 0));
    CHECK(router.may_keep_slashes("GET", "/v1/api//public/a", 2));
    CHECK(!router.may_keep_slashes("GET", "//v1/api//public/a", 0));
    CHECK(!router.may_keep_slashes("GET", "/v1//api//public/a", 1));
    CHECK(!router.may_keep_slashes("GET", "/v1/api//admin", 0));
}

TEST_CASE("a pattern that could mislead is refused") {
    for (const char* text : {"", "a", "/a*", "/*.json", "/{id", "/{id:[0-9]+}", "/:", "/<int:id>",
                             "/a?b", "/a b", "/a/../b", "/a;b", "/a%2Fb", "/a%", "/a\n"}) {
        CHECK_THROWS_AS(Pattern(text), InvalidInput);
    }
    CHECK(Pattern("/A//{id}/**/**/").shape() == Pattern("/%61/:other/**").shape());
}

TEST_CASE("a prefix is counted in segments") {
    CHECK(prefix_length("/ab/c", 0) == 0);
    CHECK(prefix_length("/ab/c", 1) == 3);
    CHECK(prefix_length("//ab//c/", 2) == 7);
    CHECK(prefix_length("/ab", 3) == 3);
}

TEST_CASE("the trie agrees with trying every pattern") {
    std::mt19937 random(4);
    const auto some_path = [&](std::vector<std::string_view> words) {
        std::string text;
        for (auto length = random() % 5; length > 0; --length) {
            text += '/';
            text += words[random() % words.size()];
        }
        return text + '/';
    };
    for (int round = 0; round < 2000; ++round) {
        std::vector<std::string> patterns(6);
        std::ranges::generate(patterns, [&] { return some_path({"a", "b", "*", "**"}); });
        const std::string path = some_path({"a", "b", "c"});
        std::vector<std::string_view> segments;
        for_each_piece(path, "/", [&](std::string_view piece) { segments.push_back(piece); });

        std::string expected = "none";
        for (const std::string& text : patterns) {
            if (Pattern(text).matches(segments) &&
                (expected == "none" || Pattern(text).more_specific_than(Pattern(expected)))) {
                expected = text;
            }
        }
        REQUIRE(routed(patterns, path) == expected);
    }
}

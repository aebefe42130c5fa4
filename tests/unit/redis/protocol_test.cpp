#include <catch2/catch.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "shared/redis/command.hpp"
#include "shared/redis/options.hpp"
#include "shared/redis/resp.hpp"
#include "shared/redis/slots.hpp"
#include "shared/redis/transport.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;
using namespace headgate::redis;

namespace {

Reply parsed(std::string_view bytes) {
    ReplyParser parser;
    parser.feed(bytes);
    return parser.next().value();
}

std::string password_in(const std::string& content) {
    const auto path = std::filesystem::temp_directory_path() / fmt::format("hg-pw-{}", getpid());
    std::ofstream(path, std::ios::binary) << content;
    const std::shared_ptr<void> remove(nullptr, [&](void*) { std::filesystem::remove(path); });
    return read_password_file(path);
}

}  // namespace

TEST_CASE("binary words survive encoding and a byte-by-byte parse") {
    const Words words{"", std::string("\0\r\n\xff$*", 6), std::string(300, 'x')};
    std::string bytes;
    append_array_header(bytes, words.size());
    append_words(bytes, words);

    ReplyParser parser;
    std::optional<Reply> reply;
    for (const char byte : bytes) {
        REQUIRE_FALSE(reply);
        parser.feed({&byte, 1});
        reply = parser.next();
    }
    CHECK(std::ranges::equal(reply.value().elements, words, {}, &Reply::text));
}

TEST_CASE("an answer in another protocol is an error") {
    CHECK_THROWS_AS(parsed("HTTP/1.1 400 Bad Request\r\n"), ConnectionError);
}

TEST_CASE("slots and script hashes are Redis's") {
    CHECK(slot_of("123456789") == 0x31C3);
    CHECK(slot_of("a{user}b{c}") == slot_of("user"));
    CHECK(slot_of("a{{user}}") == slot_of("{user"));
    CHECK(slot_of("a{}{user}") != slot_of("user"));
    CHECK(slot_of(key_in([](std::uint16_t slot) { return slot == 16383; })) == 16383);
    CHECK(make_script("return 1").hash == "e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
}

TEST_CASE("a redirect names its node") {
    const Endpoint asked{"here", 1};
    CHECK(parse_redirect(parsed("-MOVED 3 ::1:7000\r\n"), asked)->target == Endpoint{"::1", 7000});
    CHECK(parse_redirect(parsed("-ASK 3 :7000\r\n"), asked)->target == Endpoint{"here", 7000});
    for (const char* other :
         {"-MOVED 3 ?:1\r\n", "-MOVED 3 a:0\r\n", "-MOVED\r\n", "+ASK 3 a:1\r\n"}) {
        CHECK_FALSE(parse_redirect(parsed(other), asked));
    }
}

TEST_CASE("a slot map keeps only its sound ranges") {
    const auto ranges =
        parse_slot_ranges(parsed("*2\r\n"
                                 "*4\r\n:0\r\n:9\r\n*2\r\n$-1\r\n:7\r\n*2\r\n+b\r\n:8\r\n"
                                 "*3\r\n:10\r\n:16384\r\n*2\r\n+c\r\n:9\r\n"),
                          {"here", 1});
    REQUIRE(ranges.size() == 1);
    CHECK(ranges[0].primary == Endpoint{"here", 7});
    CHECK(ranges[0].replicas == std::vector<Endpoint>{{"b", 8}});
}

TEST_CASE("a password file is read as people save it") {
    CHECK(password_in(GENERATE("p w", "p w\n", "p w\r\n\r\n", "\xEF\xBB\xBFp w\r\n")) == "p w");
}

TEST_CASE("a password file that is not one line is refused") {
    for (const std::string& content : {std::string("\n"), std::string("a\nb"),
                                       std::string("\xFF\xFEp\0", 4), std::string(20000, 'x')}) {
        CHECK_THROWS_AS(password_in(content), InvalidInput);
    }
    CHECK_THROWS_WITH(read_password_file("/nonexistent"), Catch::Contains("No such file"));
    CHECK_THROWS_WITH(read_password_file("/"), Catch::Contains("Is a directory"));
}

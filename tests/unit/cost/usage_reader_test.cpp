#include <catch2/catch.hpp>
#include <string>

#include "ngx_module/cost/inflater.hpp"

using namespace headgate;

namespace {

using Cost = std::optional<Tokens>;

// Whole, byte by byte, and cut in two at every place.
void check_body(std::string_view body, Cost expected, bool is_done = false) {
    CAPTURE(body);
    const auto agrees = [&](const cost::UsageReader& reader) {
        return reader.tokens() == expected && reader.is_done() == is_done;
    };
    cost::UsageReader bytewise;
    std::size_t wrong_cuts = 0;
    for (std::size_t cut = 0; cut < body.size(); ++cut) {
        cost::UsageReader reader;
        reader.read(body.substr(0, cut));
        reader.read(body.substr(cut));
        wrong_cuts += agrees(reader) ? 0U : 1U;
        bytewise.read(body.substr(cut, 1));
    }
    CHECK(wrong_cuts == 0);
    CHECK(agrees(bytewise));
}

void check_stream(std::initializer_list<std::string_view> events, Cost expected, bool is_done) {
    for (const std::string line_end : {"\n", "\r\n", "\r"}) {
        std::string body = ": hello";
        body.append(line_end).append(line_end);
        for (const std::string_view data : events) {
            body.append("event: e").append(line_end).append("data: ").append(data);
            body.append(line_end).append(line_end);
        }
        check_body(body, expected, is_done);
    }
}

std::string deflated(std::string_view text) {
    uLongf size = compressBound(text.size());
    std::string bytes(size, '\0');
    compress(reinterpret_cast<Bytef*>(bytes.data()), &size,
             reinterpret_cast<const Bytef*>(text.data()), text.size());
    return bytes.substr(0, size);
}

constexpr std::string_view chat_text = R"({"choices":[{"delta":{"content":"hi"}}],"usage":null})";
constexpr std::string_view chat_usage = R"({"choices":[],"usage":{"total_tokens":42}})";
constexpr std::string_view message_start =
    R"({"type":"message_start","message":{"usage":{"input_tokens":10,"output_tokens":1,)"
    R"("cache_creation_input_tokens":200,"cache_read_input_tokens":3000}}})";

}  // namespace

TEST_CASE("a whole reply's usage is its total, or else the sum of its counts", "[cost]") {
    check_body(R"({"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12}})", 12);
    check_body(
        "\xEF\xBB\xBF {\n \"usage\" : { \"prompt_tokens\" : 9 , \"completion_tokens\" : 3 } }", 12);
    check_body(
        R"({"usage":{"input_tokens":1,"cache_creation_input_tokens":null,)"
        R"("cache_read_input_tokens":20,"cache_creation":{"input_tokens":9},"output_tokens":300},"id":""})",
        321);
    check_body(R"({"usage":{"total_tokens":0}})", 0);
    check_body("{\"usage\":{\"total_tokens\":1}}\n{\"usage\":{\"total_tokens\":5}}\n", 5);
}

TEST_CASE("usage inside text or deeper in the reply is not the reply's", "[cost]") {
    check_body(
        R"({"text":"\"},\"usage\":{\"total_tokens\":1}","end":"\\","usage":{"total_tokens":7},)"
        R"("tool":{"usage":{"total_tokens":2}},"list":[{"usage":{"total_tokens":3}}],)"
        R"("message":{"usage":{"total_tokens":4}}})",
        7);
    check_body(R"({"message":{"usage":{"total_tokens":4}}})", std::nullopt);
    check_body(R"([{"usage":{"total_tokens":4}}])", std::nullopt);
    check_stream({R"({"delta":"\n\ndata: {\"usage\":{\"total_tokens\":1}}\n\n"})", "[DONE]"},
                 std::nullopt, false);
    check_body(": {\"usage\":{\"total_tokens\":1}}\nid: {\"usage\":{\"total_tokens\":1}}\n\n",
               std::nullopt);
}

TEST_CASE("nonsense is no report", "[cost]") {
    for (const std::string value :
         {"-5", "1.5", "1e3", "\"12\"", "true", "null", "[4]", "{\"n\":4}", "", "1000000001",
          "99999999999999999999999", "000000000000000000000000000000000000007"}) {
        check_body(R"({"usage":{"total_tokens":)" + value + "}}", std::nullopt);
    }
    for (const std::string_view body :
         {R"({"usage":{}})", R"({"usage":7})", R"({"usage":{"total_tokens":7})", "<html>",
          R"({"usage":{"input_tokens":-1,"output_tokens":7}})",
          R"({"usage":{"input_tokens":1000000000,"output_tokens":7}})"}) {
        check_body(body, std::nullopt);
    }
}

TEST_CASE("a chat stream tells its usage before its last event", "[cost]") {
    check_stream({chat_text, chat_text, chat_usage, "[DONE]"}, 42, true);
    check_stream({R"({"usage":{"total_tokens":41}})", chat_usage, chat_text}, 42, false);
    check_stream({chat_text, "[DONE]"}, std::nullopt, false);
    check_body("data:{\"usage\":\ndata:{\"total_tokens\":4}}", 4);
    check_stream({R"({"broken":")", chat_usage}, 42, false);
}

TEST_CASE("later counts of a message replace its first ones", "[cost]") {
    constexpr std::string_view stop = R"({"type":"message_stop"})";
    check_stream(
        {message_start, R"({"type":"message_delta","usage":{"output_tokens":5}})",
         R"({"usage":{"input_tokens":20,"cache_read_input_tokens":null,"output_tokens":7}})", stop},
        3227, true);
    check_stream({message_start, stop}, std::nullopt, false);
}

TEST_CASE("a stream of the Responses API tells its usage in its last event", "[cost]") {
    constexpr std::string_view created =
        R"({"type":"response.created","response":{"usage":{"total_tokens":0}}})";
    check_stream({created}, std::nullopt, false);
    check_stream(
        {created, R"({"response":{"output":[{"type":"message"}],"usage":{"input_tokens":4,)"
                  R"("total_tokens":9}},"type":"response.completed"})"},
        9, true);
}

TEST_CASE("a compressed body is read, unless it is damaged or grows without measure", "[cost]") {
    const std::string body =
        R"({"text":")" + std::string(100'000, 'a') + R"(","usage":{"total_tokens":8}})";
    cost::UsageReader reader;
    cost::Inflater inflater;
    for (const char byte : deflated(body)) {
        inflater.read({&byte, 1}, reader);
    }
    CHECK(reader.tokens() == 8);
    CHECK_FALSE(inflater.has_failed());

    for (const std::string& bytes : {body, deflated(std::string(8 << 20, ' '))}) {
        cost::Inflater failing;
        failing.read(bytes, reader);
        CHECK(failing.has_failed());
    }
}

#pragma once

#include "ngx_module/cost/usage_document.hpp"

namespace headgate::cost {

// Finds the tokens that an OpenAI-compatible or Anthropic reply reports, as its body passes: JSON,
// or server-sent events with JSON in them. It has a fixed size, and gives the same answer however
// the body is cut into pieces.
class UsageReader {
public:
    void read(std::string_view bytes);

    // Whether a stream has sent its usage and then its last event. Later bytes are ignored.
    [[nodiscard]] bool is_done() const { return is_done_; }

    // As of what has been read. Nothing if the reply reports none, or nonsense.
    [[nodiscard]] std::optional<Tokens> tokens() const {
        return has_result_ ? counts_.total() : std::nullopt;
    }

private:
    enum class Format : std::uint8_t { unknown, json, events };

    enum class Line : std::uint8_t {
        first,  // of an event, and nothing of it has come
        later,  // likewise, within an event
        name,   // `matched_` bytes of "data:" have come
        data,
        other,
    };

    std::size_t read_json(std::string_view bytes);
    std::size_t read_events(std::string_view bytes);
    void read_data(std::string_view bytes);
    void end_line();
    void take(const UsageDocument& document);

    Format format_ = Format::unknown;
    Line line_ = Line::first;
    std::size_t matched_ = 0;
    bool after_return_ = false;  // a line feed would belong to the same line end
    bool may_skip_ = true;       // no line has ended with a return alone
    std::size_t data_seen_ = 0;  // in this event, up to the length of the last one's
    bool may_be_last_ = true;    // the event's data is "[DONE]" so far
    UsageDocument document_;

    TokenCounts counts_;
    bool has_result_ = false;  // they are more than the opening figures of a stream
    bool is_done_ = false;
};

}  // namespace headgate::cost

#include "ngx_module/cost/usage_reader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace headgate::cost {
namespace {

constexpr std::string_view data_field = "data:";
constexpr std::string_view last_data = "[DONE]";
constexpr std::string_view count_suffix = "_tokens";

// Where the name of a count may end; otherwise the size. Nearly all of a stream passes only here.
std::size_t find_count(std::string_view bytes) {
    using Block = char __attribute__((vector_size(16)));
    const auto block_at = [&](std::size_t place) {
        Block block;
        std::memcpy(&block, bytes.data() + place, sizeof(block));
        return block;
    };
    // Asking whether a block has any match costs more than finding them, so eight share that.
    constexpr std::size_t stride = 8 * sizeof(Block);
    std::size_t place = 0;
    for (; place + stride + count_suffix.size() <= bytes.size(); place += stride) {
        Block matches{};
#pragma GCC unroll 8
        for (std::size_t at = 0; at < stride; at += sizeof(Block)) {
            matches |= (block_at(place + at) == '_') & (block_at(place + at + 3) == 'k') &
                       (block_at(place + at + 6) == 's');
        }
        std::array<std::uint64_t, 2> halves;
        std::memcpy(halves.data(), &matches, sizeof(halves));
        if ((halves[0] | halves[1]) != 0) {
            break;
        }
    }
    return std::min(bytes.find(count_suffix, place), bytes.size());
}

// The length of the whole events at the start of `bytes` that name no count.
std::size_t events_without_counts(std::string_view bytes) {
    bytes = bytes.substr(0, find_count(bytes));
    while (!bytes.empty() && !bytes.ends_with("\n\n") && !bytes.ends_with("\n\r\n")) {
        const auto* line_end =
            static_cast<const char*>(memrchr(bytes.data(), '\n', bytes.size() - 1));
        bytes = {bytes.data(), line_end != nullptr ? line_end + 1 : bytes.data()};
    }
    return bytes.size();
}

bool is_line_end(char byte) {
    return byte == '\n' || byte == '\r';
}

}  // namespace

void UsageReader::read(std::string_view bytes) {
    if (format_ == Format::unknown) {
        constexpr std::string_view space_or_byte_order_mark = " \t\r\n\xEF\xBB\xBF";
        bytes.remove_prefix(
            std::min(bytes.find_first_not_of(space_or_byte_order_mark), bytes.size()));
        if (bytes.empty()) {
            return;
        }
        format_ = bytes.front() == '{' || bytes.front() == '[' ? Format::json : Format::events;
    }
    while (!bytes.empty() && !is_done_) {
        bytes.remove_prefix(format_ == Format::json ? read_json(bytes) : read_events(bytes));
    }
}

// One object, or one on each line.
std::size_t UsageReader::read_json(std::string_view bytes) {
    const std::size_t taken = document_.read(bytes);
    if (document_.has_ended()) {
        if (document_.usage_place() == UsageDocument::Place::own) {
            take(document_);
        }
        document_ = {};
    }
    return taken;
}

// Takes at least one byte.
std::size_t UsageReader::read_events(std::string_view bytes) {
    const char byte = bytes.front();
    if (std::exchange(after_return_, byte == '\r')) {
        if (byte == '\n') {
            return 1;
        }
        may_skip_ = false;
    }
    if (is_line_end(byte)) {
        end_line();
        return 1;
    }
    // After a result any event may be the last.
    if (line_ == Line::first && !has_result_ && may_skip_) {
        if (const std::size_t skipped = events_without_counts(bytes); skipped > 0) {
            return skipped;
        }
    }
    if (line_ == Line::data || line_ == Line::other) {
        const std::string_view piece(bytes.begin(), std::ranges::find_if(bytes, is_line_end));
        if (line_ == Line::data) {
            read_data(piece);
        }
        return piece.size();
    }
    matched_ = line_ == Line::name ? matched_ : 0;
    line_ = byte != data_field[matched_++]  ? Line::other
            : matched_ == data_field.size() ? Line::data
                                            : Line::name;
    return 1;
}

void UsageReader::read_data(std::string_view bytes) {
    for (const auto* byte = bytes.begin(); may_be_last_ && byte != bytes.end(); ++byte) {
        if (*byte != ' ') {
            const char expected = last_data[data_seen_++];
            may_be_last_ = *byte == expected && data_seen_ < last_data.size();
            is_done_ = has_result_ && *byte == last_data.back() && data_seen_ == last_data.size();
        }
    }
    if (!document_.has_ended() && !is_done_) {
        document_.read(bytes);
        if (document_.has_ended()) {
            take(document_);
        }
    }
}

void UsageReader::end_line() {
    if (line_ == Line::data) {
        read_data("\n");
    }
    if (line_ != Line::first && line_ != Line::later) {
        line_ = Line::later;
        return;
    }
    line_ = Line::first;
    data_seen_ = 0;
    may_be_last_ = true;
    document_ = {};
}

void UsageReader::take(const UsageDocument& document) {
    using Place = UsageDocument::Place;
    using Type = UsageDocument::Type;
    const Place place = document.usage_place();
    // A usage without counts may be among the events that are skipped, so it changes nothing.
    if (document.counts() != TokenCounts{}) {
        counts_.update(document.counts());
        has_result_ |=
            place == Place::own || (place == Place::in_response && document.type() != Type::other);
    }
    is_done_ = format_ == Format::events && has_result_ && document.type() == Type::ends_reply;
}

}  // namespace headgate::cost

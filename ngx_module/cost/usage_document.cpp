#include "ngx_module/cost/usage_document.hpp"

#include <algorithm>

namespace headgate::cost {
namespace {

enum : std::size_t { stated_total, prompt, completion, input, cache_creation, cache_read, output };

constexpr std::array<std::string_view, 7> count_names{"total_tokens",
                                                      "prompt_tokens",
                                                      "completion_tokens",
                                                      "input_tokens",
                                                      "cache_creation_input_tokens",
                                                      "cache_read_input_tokens",
                                                      "output_tokens"};

// Anthropic's last event, and those of OpenAI's Responses API.
constexpr std::array<std::string_view, 4> last_types{"message_stop", "response.completed",
                                                     "response.incomplete", "response.failed"};

}  // namespace

Tokens* TokenCounts::find(std::string_view name) {
    const auto* found = std::ranges::find(count_names, name);
    return found == count_names.end()
               ? nullptr
               : &counts_[static_cast<std::size_t>(found - count_names.begin())];
}

void TokenCounts::update(const TokenCounts& later) {
    for (std::size_t i = 0; i < name_count; ++i) {
        counts_[i] = later.counts_[i] != absent ? later.counts_[i] : counts_[i];
    }
}

std::optional<Tokens> TokenCounts::total() const {
    // Some servers give one count under the names of several APIs.
    constexpr std::array<std::array<std::size_t, 2>, 3> ways{
        {{stated_total, stated_total}, {prompt, completion}, {input, output}}};
    for (const auto& [first, last] : ways) {
        std::optional<Tokens> sum;
        for (std::size_t i = first; i <= last; ++i) {
            if (counts_[i] == nonsense) {
                return std::nullopt;
            }
            if (counts_[i] != absent) {
                sum = sum.value_or(0) + counts_[i];
            }
        }
        if (sum) {
            return *sum <= max_cost ? sum : std::nullopt;
        }
    }
    return std::nullopt;
}

void UsageDocument::Word::add(std::string_view bytes) {
    size_ += bytes.copy(bytes_.data() + size_, bytes_.size() - size_);
}

std::size_t UsageDocument::read(std::string_view bytes) {
    std::size_t taken = 0;
    while (taken < bytes.size() && !has_ended_) {
        if (lexer_ == Lexer::between_strings) {
            read_structure(bytes[taken++]);
        } else {
            taken += read_string(bytes.substr(taken));
        }
    }
    return taken;
}

// Up to the next quote or backslash. A name that is spelt with escapes matches none.
std::size_t UsageDocument::read_string(std::string_view bytes) {
    if (lexer_ == Lexer::after_backslash) {
        lexer_ = Lexer::in_string;
        return 1;
    }
    const auto* stop = std::ranges::find_if(bytes, [](char c) { return c == '"' || c == '\\'; });
    const auto length = static_cast<std::size_t>(stop - bytes.begin());
    const bool is_escape = stop != bytes.end() && *stop == '\\';
    if (is_watching()) {
        (after_colon_ ? value_ : name_).add(bytes.substr(0, length + (is_escape ? 1 : 0)));
    }
    if (stop == bytes.end()) {
        return length;
    }
    lexer_ = is_escape ? Lexer::after_backslash : Lexer::between_strings;
    return length + 1;
}

void UsageDocument::read_structure(char byte) {
    switch (byte) {
        case '{':
        case '[': open(byte); return;
        case '}':
        case ']': close(); return;
        case ' ':
        case '\t':
        case '\r':
        case '\n': return;
        case '"': lexer_ = Lexer::in_string; break;
        default: break;
    }
    if (!is_watching()) {
        return;
    }
    if (byte == ',') {
        end_member();
    } else if (after_colon_) {
        value_.add({&byte, 1});
    } else {
        after_colon_ = byte == ':';
        if (!after_colon_) {
            name_.clear();
        }
    }
}

void UsageDocument::open(char bracket) {
    const bool is_member = is_watching() && after_colon_;
    bool is_watched = depth_ == 0 && bracket == '{';
    if (is_member && bracket == '{' && !in_usage_) {
        const std::string_view name = name_.text();
        // An object's own usage goes before one further in.
        if (name == "usage" && (depth_ == 1 || usage_place_ != Place::own)) {
            in_usage_ = is_watched = true;
            usage_place_ = envelope_;
            counts_ = {};
        } else if (depth_ == 1 && (name == "message" || name == "response")) {
            envelope_ = name == "message" ? Place::in_message : Place::in_response;
            is_watched = true;
        }
    }
    ++depth_;
    if (is_watched) {
        watched_depth_ = depth_;
        after_colon_ = false;
        name_.clear();
        value_.clear();
    } else if (is_member) {
        value_.add({&bracket, 1});
    }
}

void UsageDocument::close() {
    if (depth_ == 0) {
        return;
    }
    if (is_watching()) {
        end_member();
        --watched_depth_;
        envelope_ = in_usage_ ? envelope_ : Place::own;
        in_usage_ = false;
    }
    has_ended_ = --depth_ == 0;
}

void UsageDocument::end_member() {
    const std::string_view value = value_.text();
    if (Tokens* count = in_usage_ ? counts_.find(name_.text()) : nullptr) {
        const auto number = value_.is_cut() ? std::nullopt : whole_number(value);
        *count = value == "null"                 ? TokenCounts::absent
                 : number && *number <= max_cost ? *number
                                                 : TokenCounts::nonsense;
    } else if (depth_ == 1 && name_.text() == "type" && value.starts_with('"')) {
        const bool is_last = std::ranges::find(last_types, value.substr(1)) != last_types.end();
        type_ = is_last ? Type::ends_reply : Type::other;
    }
    after_colon_ = false;
    name_.clear();
    value_.clear();
}

}  // namespace headgate::cost

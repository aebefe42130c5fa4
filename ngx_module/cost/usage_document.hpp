#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shared/limits/plan.hpp"

namespace headgate::cost {

// The members of a `usage` object that make up a cost.
class TokenCounts {
public:
    static constexpr Tokens absent = -1;
    static constexpr Tokens nonsense = -2;

    // The count of that name; null if it is none of them.
    Tokens* find(std::string_view name);

    // Counts are running totals, so later ones replace earlier ones.
    void update(const TokenCounts& later);

    // Nothing if no count is there, if one that matters is nonsense, or if they pass `max_cost`.
    [[nodiscard]] std::optional<Tokens> total() const;

    bool operator==(const TokenCounts&) const = default;

private:
    static constexpr std::size_t name_count = 7;

    std::array<Tokens, name_count> counts_{absent, absent, absent, absent, absent, absent, absent};
};

// Reads one JSON object in pieces, and keeps nothing but its `type` and its `usage`: its own, or
// that of its member `message` or `response`. It follows the structure, and does not validate it.
class UsageDocument {
public:
    enum class Place : std::uint8_t { none, own, in_message, in_response };
    enum class Type : std::uint8_t { none, ends_reply, other };

    // Returns how many bytes it took: fewer than all if the object has ended.
    std::size_t read(std::string_view bytes);

    [[nodiscard]] bool has_ended() const { return has_ended_; }
    [[nodiscard]] Type type() const { return type_; }
    [[nodiscard]] Place usage_place() const { return usage_place_; }
    [[nodiscard]] const TokenCounts& counts() const { return counts_; }

private:
    // The start of a name, a number or a short string.
    class Word {
    public:
        void add(std::string_view bytes);
        void clear() { size_ = 0; }

        // Cut to a length that nothing of interest has.
        [[nodiscard]] std::string_view text() const { return {bytes_.data(), size_}; }
        [[nodiscard]] bool is_cut() const { return size_ == bytes_.size(); }

    private:
        std::array<char, 32> bytes_{};
        std::size_t size_ = 0;
    };

    enum class Lexer : std::uint8_t { between_strings, in_string, after_backslash };

    // Whether the present byte belongs to an object whose members matter.
    [[nodiscard]] bool is_watching() const { return depth_ == watched_depth_ && depth_ > 0; }
    std::size_t read_string(std::string_view bytes);
    void read_structure(char byte);
    void open(char bracket);
    void close();
    void end_member();

    Lexer lexer_ = Lexer::between_strings;
    std::uint64_t depth_ = 0;
    std::uint64_t watched_depth_ = 0;
    Place envelope_ = Place::own;  // where a `usage` would be
    bool in_usage_ = false;
    bool after_colon_ = false;
    Word name_;
    Word value_;  // a string has its first quote, and an object or an array is only its bracket

    bool has_ended_ = false;
    Type type_ = Type::none;
    Place usage_place_ = Place::none;
    TokenCounts counts_;
};

}  // namespace headgate::cost

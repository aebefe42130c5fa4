#pragma once

#include <deque>
#include <unordered_set>

#include "control_plane/billing/books.hpp"
#include "control_plane/input/field.hpp"

namespace headgate::billing {

// The exporter's copy of the books that have open events, and the order in which it serves them.
class Backlog {
public:
    // Takes in a consumer's books as they now are. It goes to the back of the line, unless it is
    // in the line already.
    void note(const std::string& consumer, Books books);

    // Puts all in line, for events that have become due with time.
    void line_up_all();

    [[nodiscard]] bool has_line() const { return !line_.empty(); }

    // Takes consumers with a due event out of the line. No two have the same customer, for whom
    // Stripe takes one call at a time.
    std::vector<std::string> take_due(std::size_t most, Millis now, Millis forgiven);

    // As StripeStatus in the admin API, without its problem.
    [[nodiscard]] Json status() const;

private:
    void line_up(const std::string& consumer);

    std::map<std::string, Books> open_;
    std::deque<std::string> line_;
    std::unordered_set<std::string> in_line_;
};

}  // namespace headgate::billing

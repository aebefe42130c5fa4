#pragma once

// Usage in its packed form, which batches, totals and spool files share. docs/storage.md has the
// bytes. Whatever reads them throws InvalidInput if they are damaged.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "shared/text/units.hpp"

namespace headgate::usage {

using Day = std::uint32_t;  // since 1970, in UTC

inline Day day_of(Millis wall) {
    return static_cast<Day>(wall / day_ms);
}

// Sums wrap around, so that a batch can take back what an earlier one added.
struct Counts {
    std::uint64_t requests = 0;
    std::uint64_t units = 0;
    std::uint64_t errors = 0;

    Counts& operator+=(const Counts& more) {
        requests += more.requests;
        units += more.units;
        errors += more.errors;
        return *this;
    }

    bool operator==(const Counts&) const = default;
};

// In place of a key's id, for the subject of a JWT: a consumer from before may have the same name.
inline constexpr std::array<unsigned char, 16> subject_mark{0, 0, 0, 0, 0, 0, 0, 0,
                                                            0, 0, 0, 0, 0, 0, 0, 1};

struct Labels {
    std::string_view consumer;
    std::string_view service;
    std::string_view plan;
    std::string_view key_id;  // its 16 bytes

    // Format 1 knew no plan. Such rows are copies of its counters, with the counters' generation in
    // place of a key: they merge by taking the larger count, so copying twice does no harm.
    [[nodiscard]] bool is_copy() const { return plan.empty(); }

    [[nodiscard]] bool is_of_subject() const {
        return !is_copy() &&
               key_id == std::string_view(reinterpret_cast<const char*>(subject_mark.data()),
                                          subject_mark.size());
    }
};

// The rows that have the same labels. It points into the bytes that it was read from.
struct Series {
    Labels labels;
    std::string_view packed_labels;
    std::string_view days;
};

void append_number(std::string& out, std::uint64_t number);
void append_text(std::string& out, std::string_view text);
std::uint64_t take_number(std::string_view& bytes);
std::string_view take_text(std::string_view& bytes);

// Appends a series of one day.
void append_row(std::string& out, const Labels& labels, Day day, const Counts& counts);
Labels take_labels(std::string_view& bytes);
Series take_series(std::string_view& bytes);

// Goes through a series' days, from the earliest.
class DayCursor {
public:
    explicit DayCursor(std::string_view days) : rest_(days) { advance(); }

    [[nodiscard]] bool done() const { return done_; }
    [[nodiscard]] Day day() const { return day_; }
    [[nodiscard]] const Counts& counts() const { return counts_; }
    void advance();

private:
    std::string_view rest_;
    Counts counts_;
    Day day_ = 0;
    bool done_ = false;
};

Counts total_of(const Series& series);

// From `first` to `last`, both included.
struct DayRange {
    Day first = 0;
    Day last = ~Day{0};

    [[nodiscard]] bool holds(Day day) const { return first <= day && day <= last; }
};

// "2027-01", and the days of that month.
std::string month_name(Day day);
DayRange month_around(Day day);

// Sums of rows. They stay packed, at about six bytes a day.
class Table {
public:
    void add(const Series& series, DayRange range = {});
    void add_all(std::string_view packed, DayRange range = {});

    [[nodiscard]] std::string packed() const;
    [[nodiscard]] bool empty() const { return days_by_labels_.empty(); }

    // The series last until the table changes.
    template <typename Visit>
    void for_each(Visit visit) const {
        for (const auto& [packed_labels, days] : days_by_labels_) {
            std::string_view bytes = packed_labels;
            visit(Series{take_labels(bytes), packed_labels, days});
        }
    }

private:
    std::unordered_map<std::string, std::string> days_by_labels_;
    std::string labels_;  // these two are reused, to spare allocations
    std::string merged_;
};

}  // namespace headgate::usage

#include "shared/usage/rows.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "shared/callers/records.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate::usage {
namespace {

constexpr unsigned bits_per_byte = 7;
constexpr std::uint64_t more_follows = 1U << bits_per_byte;
constexpr Day last_day_of_9999 = 2'932'896;

void append_day(std::string& out, Day since_previous, const Counts& counts) {
    for (const std::uint64_t number :
         {std::uint64_t{since_previous}, counts.requests, counts.units, counts.errors}) {
        append_number(out, number);
    }
}

Counts larger_of(const Counts& one, const Counts& other) {
    return {std::max(one.requests, other.requests), std::max(one.units, other.units),
            std::max(one.errors, other.errors)};
}

}  // namespace

void append_number(std::string& out, std::uint64_t number) {
    for (; number >= more_follows; number >>= bits_per_byte) {
        out += static_cast<char>(number | more_follows);
    }
    out += static_cast<char>(number);
}

void append_text(std::string& out, std::string_view text) {
    append_number(out, text.size());
    out += text;
}

std::uint64_t take_number(std::string_view& bytes) {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += bits_per_byte) {
        const std::uint64_t byte = static_cast<unsigned char>(bytes.front());
        bytes.remove_prefix(1);
        number |= (byte & ~more_follows) << shift;
        if (byte < more_follows) {
            return number;
        }
    }
    throw InvalidInput("a number in packed usage is cut short");
}

std::string_view take_text(std::string_view& bytes) {
    const std::uint64_t size = take_number(bytes);
    if (size > bytes.size()) {
        throw InvalidInput("a text in packed usage is cut short");
    }
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

void append_row(std::string& out, const Labels& labels, Day day, const Counts& counts) {
    for (const auto text : {labels.consumer, labels.service, labels.plan, labels.key_id}) {
        append_text(out, text);
    }
    const std::size_t size_at = out.size();
    out += '\0';  // one day is always shorter than 128 bytes
    append_day(out, day, counts);
    out[size_at] = static_cast<char>(out.size() - size_at - 1);
}

Labels take_labels(std::string_view& bytes) {
    return {take_text(bytes), take_text(bytes), take_text(bytes), take_text(bytes)};
}

Series take_series(std::string_view& bytes) {
    const std::string_view start = bytes;
    const Labels labels = take_labels(bytes);
    const auto packed_labels = start.substr(0, start.size() - bytes.size());
    return {labels, packed_labels, take_text(bytes)};
}

void DayCursor::advance() {
    done_ = rest_.empty();
    if (done_) {
        return;
    }
    const std::uint64_t step = take_number(rest_);
    if (step > last_day_of_9999 - day_) {
        throw InvalidInput("a day in packed usage is out of range");
    }
    day_ += static_cast<Day>(step);
    counts_ = {take_number(rest_), take_number(rest_), take_number(rest_)};
}

Counts total_of(const Series& series) {
    Counts total;
    for (DayCursor cursor(series.days); !cursor.done(); cursor.advance()) {
        total += cursor.counts();
    }
    return total;
}

std::string month_name(Day day) {
    return utc_date(day * day_ms).substr(0, std::string_view("2027-01").size());
}

DayRange month_around(Day day) {
    using namespace std::chrono;
    const year_month_day date{sys_days(days(day))};
    const Day first = day + 1 - static_cast<unsigned>(date.day());
    return {first, first + static_cast<unsigned>((date.year() / date.month() / last).day()) - 1};
}

void Table::add(const Series& series, DayRange range) {
    DayCursor added(series.days);
    while (!added.done() && added.day() < range.first) {
        added.advance();
    }
    const auto has_more = [&] { return !added.done() && added.day() <= range.last; };
    if (!has_more()) {
        return;
    }
    std::string& days = days_by_labels_[labels_.assign(series.packed_labels)];
    merged_.clear();
    Day previous = 0;
    for (DayCursor held(days); has_more() || !held.done();) {
        const Day day = held.done()  ? added.day()
                        : has_more() ? std::min(held.day(), added.day())
                                     : held.day();
        Counts counts;
        if (!held.done() && held.day() == day) {
            counts = held.counts();
            held.advance();
        }
        for (; has_more() && added.day() == day; added.advance()) {
            counts = series.labels.is_copy() ? larger_of(counts, added.counts())
                                             : counts += added.counts();
        }
        append_day(merged_, day - previous, counts);
        previous = day;
    }
    days = merged_;
}

void Table::add_all(std::string_view packed, DayRange range) {
    while (!packed.empty()) {
        add(take_series(packed), range);
    }
}

std::string Table::packed() const {
    std::string out;
    for (const auto& [packed_labels, days] : days_by_labels_) {
        out += packed_labels;
        append_text(out, days);
    }
    return out;
}

}  // namespace headgate::usage

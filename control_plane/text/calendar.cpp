#include "control_plane/text/calendar.hpp"

#include <algorithm>
#include <chrono>

#include "shared/callers/records.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate {
namespace {

constexpr std::size_t date_length = 10;
constexpr Millis end_of_year_9999 = 253'402'300'800'000;

// In `shape`, '9' stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
    return std::ranges::equal(text, shape, [](char c, char wanted) {
        return wanted == '9' ? c >= '0' && c <= '9' : c == wanted;
    });
}

unsigned digits_at(std::string_view text, std::size_t at, std::size_t count) {
    return static_cast<unsigned>(whole_number(text.substr(at, count)).value_or(0));
}

// "09:30" or "09:30:15".
std::optional<Millis> time_of_day(std::string_view text) {
    if (!has_shape(text, "99:99") && !has_shape(text, "99:99:99")) {
        return std::nullopt;
    }
    const Millis hours = digits_at(text, 0, 2);
    const Millis minutes = digits_at(text, 3, 2);
    const Millis seconds = text.size() > 5 ? digits_at(text, 6, 2) : 0;
    if (hours > 23 || minutes > 59 || seconds > 59) {
        return std::nullopt;
    }
    return (hours * hour_ms) + (minutes * minute_ms) + (seconds * second_ms);
}

std::optional<Millis> zone_offset(std::string_view text) {
    if (text == "Z" || text == "z") {
        return 0;
    }
    // "+02" and "+0200" are "+02:00".
    std::string clock(text.substr(text.empty() ? 0 : 1));
    if (has_shape(clock, "99") || has_shape(clock, "9999")) {
        clock = (clock + "00").substr(0, 4).insert(2, ":");
    }
    const auto offset = time_of_day(clock);
    return offset && text.front() == '-' ? std::optional(-*offset) : offset;
}

// "" or ".25".
std::optional<Millis> fraction_of_second(std::string_view text) {
    return text.empty() ? 0 : whole_number((std::string(text.substr(1)) + "000").substr(0, 3));
}

}  // namespace

Millis wall_clock() {
    const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::milliseconds>(since_1970).count();
}

Millis parse_date(std::string_view text) {
    if (has_shape(text, "9999-99-99")) {
        const std::chrono::year_month_day date(
            std::chrono::year(static_cast<int>(digits_at(text, 0, 4))),
            std::chrono::month(digits_at(text, 5, 2)), std::chrono::day(digits_at(text, 8, 2)));
        if (date.ok() && date.year() >= std::chrono::year(1970)) {
            return std::chrono::sys_days(date).time_since_epoch().count() * day_ms;
        }
    }
    throw InvalidInput("\"{:.40}\" is not a date from 1970 on, written as in 2026-02-28", text);
}

Millis parse_time(std::string_view text) {
    const Millis day = parse_date(text.substr(0, date_length));
    if (text.size() == date_length) {
        return day;
    }
    const std::string_view rest = text.substr(date_length + 1);
    const std::size_t zone_at = std::min(rest.find_first_of("Zz+-"), rest.size());
    const std::size_t fraction_at = std::min(rest.find('.'), zone_at);
    const auto clock = time_of_day(rest.substr(0, fraction_at));
    const auto fraction = fraction_of_second(rest.substr(fraction_at, zone_at - fraction_at));
    const auto offset = zone_offset(rest.substr(zone_at));
    if (clock && fraction && offset && text.find_first_of("Tt ") == date_length) {
        const Millis wall = day + *clock + *fraction - *offset;
        if (wall >= 0 && wall < end_of_year_9999) {
            return wall;
        }
    }
    throw InvalidInput("\"{:.40}\" is not a time with its zone, as in 2026-02-28T09:30:00Z", text);
}

std::string format_time(Millis wall) {
    return fmt::format("{}T{:02}:{:02}:{:02}.{:03}Z", utc_date(wall), wall % day_ms / hour_ms,
                       wall % hour_ms / minute_ms, wall % minute_ms / second_ms, wall % second_ms);
}

}  // namespace headgate

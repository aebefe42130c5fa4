#include "shared/limits/month.hpp"

#include <algorithm>
#include <chrono>

namespace headgate {

Month billing_month(Millis wall, std::uint8_t first_day) {
    using namespace std::chrono;
    const auto start_in = [&](year_month month) {
        const day first = std::clamp(day(first_day), day(1), (month / last).day());
        return sys_days(month / first).time_since_epoch().count() * day_ms;
    };
    const year_month_day today{sys_days(days(wall / day_ms))};
    year_month month = today.year() / today.month();
    month -= months(wall < start_in(month) ? 1 : 0);
    return {start_in(month), start_in(month + months(1))};
}

}  // namespace headgate

#pragma once

// Dates and times as the admin API writes them, and as ms since 1970 in UTC.

#include <string>
#include <string_view>

#include "shared/text/units.hpp"

namespace headgate {

Millis wall_clock();

// "2026-02-28", from 1970 on. Gives the start of that day. Throws InvalidInput.
Millis parse_date(std::string_view text);

// RFC 3339, or a date alone for its start. A time without a zone is refused. Throws InvalidInput.
Millis parse_time(std::string_view text);

// "2026-02-28T09:30:00.000Z"
std::string format_time(Millis wall);

}  // namespace headgate

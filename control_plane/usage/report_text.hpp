#pragma once

#include "control_plane/usage/report.hpp"

namespace headgate::usage {

enum class ReportFormat : std::uint8_t { json, csv };

// Gives `write` the text in pieces, and empty ones while it reads. `write` throws to stop it. Text
// that a failure cuts short ends in an open quotation with the cause, so that it does not parse.
void write_report(Report& report, ReportFormat format,
                  const std::function<void(std::string_view)>& write);

}  // namespace headgate::usage

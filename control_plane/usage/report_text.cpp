#include "control_plane/usage/report_text.hpp"

#include <fmt/compile.h>
#include <nlohmann/json.hpp>

#include "control_plane/input/field.hpp"
#include "control_plane/text/csv.hpp"

namespace headgate::usage {
namespace {

constexpr std::size_t piece_size = 64 << 10;

// A sum is below zero where usage was taken back that a crash had lost.
std::int64_t with_sign(std::uint64_t sum) {
    return static_cast<std::int64_t>(sum);
}

void append_json_label(std::string& out, std::string_view text) {
    // The library takes several times as long as all the rest of a row.
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (text.empty()) {
        out += "null";
    } else if (std::ranges::all_of(text, is_plain)) {
        out.append(1, '"').append(text) += '"';
    } else {
        out += json_text(text);
    }
}

void append_json_row(std::string& out, const Query& query, const ReportRow& row) {
    out += '{';
    for (const Split& split : splits) {
        if (query.*split.wanted) {
            out.append(1, '"').append(split.column) += "\":";
            append_json_label(out, row.*split.text);
            out += ',';
        }
    }
    out += fmt::format(FMT_COMPILE(R"("requests":{},"units":{},"errors":{}}})"),
                       with_sign(row.counts.requests), with_sign(row.counts.units),
                       with_sign(row.counts.errors));
}

void append_csv_row(std::string& out, const Query& query, const ReportRow& row) {
    for (const Split& split : splits) {
        if (query.*split.wanted) {
            out.append(csv_cell(row.*split.text)) += ',';
        }
    }
    out += fmt::format(FMT_COMPILE("{},{},{}\r\n"), with_sign(row.counts.requests),
                       with_sign(row.counts.units), with_sign(row.counts.errors));
}

std::string csv_heading(const Query& query) {
    std::string text;
    for (const Split& split : splits) {
        if (query.*split.wanted) {
            text.append(split.column) += ',';
        }
    }
    return text + "requests,units,errors\r\n";
}

}  // namespace

void write_report(Report& report, ReportFormat format,
                  const std::function<void(std::string_view)>& write) {
    const Query& query = report.query();
    const bool as_json = format == ReportFormat::json;
    std::string text = as_json ? "[" : csv_heading(query);
    std::string_view separator;
    const auto add_row = [&](const ReportRow& row) {
        if (as_json) {
            text += std::exchange(separator, ",\n");
            append_json_row(text, query, row);
        } else {
            append_csv_row(text, query, row);
        }
        if (text.size() >= piece_size) {
            write(text);
            text.clear();
        }
    };
    try {
        report.for_each_row(add_row, [&] { write({}); });
    } catch (const std::exception& error) {
        std::string cause = error.what();
        std::erase(cause, '"');
        write(fmt::format("{}\n\"THE REPORT IS CUT SHORT: {}\n", text, cause));
        throw;
    }
    write(text + (as_json ? "]\n" : ""));
}

}  // namespace headgate::usage

#include "control_plane/usage/report_text.hpp"

#include <fmt/compile.h>
#include <nlohmann/json.hpp>

#include "control_plane/input/field.hpp"
#include "control_plane/text/csv.hpp"

namespace headgate::usage {
namespace {

constexpr std::size_t piece_size = 64 << 10;

struct Column {
    std::string_view name;
    bool Query::* shown;
    std::string_view ReportRow::* text;
};

constexpr std::array columns{Column{"date", &Query::by_day, &ReportRow::date},
                             Column{"consumer", &Query::by_consumer, &ReportRow::consumer},
                             Column{"service", &Query::by_service, &ReportRow::service}};

void append_json_string(std::string& out, std::string_view text) {
    // The library takes several times as long as all the rest of a row.
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (std::ranges::all_of(text, is_plain)) {
        out.append(1, '"').append(text) += '"';
    } else {
        out += json_text(text);
    }
}

void append_json_row(std::string& out, const Query& query, const ReportRow& row) {
    out += '{';
    for (const Column& column : columns) {
        if (query.*column.shown) {
            out.append(1, '"').append(column.name) += "\":";
            append_json_string(out, row.*column.text);
            out += ',';
        }
    }
    out += fmt::format(FMT_COMPILE(R"("requests":{},"units":{}}})"), row.counts.requests,
                       row.counts.units);
}

void append_csv_row(std::string& out, const Query& query, const ReportRow& row) {
    for (const Column& column : columns) {
        if (query.*column.shown) {
            out.append(csv_cell(row.*column.text)) += ',';
        }
    }
    out += fmt::format(FMT_COMPILE("{},{}\r\n"), row.counts.requests, row.counts.units);
}

std::string csv_heading(const Query& query) {
    std::string text;
    for (const Column& column : columns) {
        if (query.*column.shown) {
            text.append(column.name) += ',';
        }
    }
    return text + "requests,units\r\n";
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

#include "ngx_module/usage/usage_batch.hpp"

#include <algorithm>
#include <limits>

#include "shared/text/invalid_input.hpp"
#include "shared/text/units.hpp"

namespace headgate {
namespace {

constexpr std::string_view spool_heading = "headgate-usage 1";

std::string_view take_until(std::string_view& text, char separator) {
    const auto end = text.find(separator);
    if (end == std::string_view::npos) {
        throw InvalidInput("a line is cut short");
    }
    const auto part = text.substr(0, end);
    text.remove_prefix(end + 1);
    return part;
}

std::int64_t take_count(std::string_view& line) {
    return parse_count("a count", take_until(line, '\t'), 0,
                       std::numeric_limits<std::int64_t>::max());
}

}  // namespace

std::string format_spool(std::span<const UsageBatch> batches) {
    std::string text = fmt::format("{}\n", spool_heading);
    for (const UsageBatch& batch : batches) {
        text += fmt::format("batch\t{}\t{}\t{}\n", batch.sender, batch.number, batch.date);
        for (const UsageRow& row : batch.rows) {
            text += fmt::format("row\t{}\t{}\t{}\n", row.requests, row.units, row.name);
        }
    }
    return text;
}

std::vector<UsageBatch> parse_spool(std::string_view text) {
    if (take_until(text, '\n') != spool_heading) {
        throw InvalidInput("it does not start with \"{}\"", spool_heading);
    }
    std::vector<UsageBatch> batches;
    while (!text.empty()) {
        auto line = take_until(text, '\n');
        const auto kind = take_until(line, '\t');
        if (kind == "batch") {
            UsageBatch& batch = batches.emplace_back();
            batch.sender = take_until(line, '\t');
            batch.number = take_count(line);
            batch.date = line;
        } else if (kind == "row" && !batches.empty()) {
            UsageRow& row = batches.back().rows.emplace_back();
            row.requests = take_count(line);
            row.units = take_count(line);
            row.name = line;
        } else {
            throw InvalidInput("a line is neither a batch nor a row of one");
        }
    }
    return batches;
}

}  // namespace headgate

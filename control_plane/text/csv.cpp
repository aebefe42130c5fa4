#include "control_plane/text/csv.hpp"

#include <algorithm>
#include <array>

#include "shared/text/invalid_input.hpp"

namespace headgate {

std::string csv_cell(std::string_view text) {
    const auto starts_formula = [](char c) { return c == '=' || c == '+' || c == '-' || c == '@'; };
    std::string cell;
    // Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
    bool at_start = true;
    for (const char c : text) {
        if (at_start && starts_formula(c)) {
            cell += '\'';
        }
        at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
        cell.append(c == '"' ? 2 : 1, c);
    }
    return text.find_first_of(",;\"") == std::string_view::npos ? cell : '"' + cell + '"';
}

std::vector<std::string> CsvReader::next() {
    while (!rest_.empty()) {
        row_line_ = line_++;
        std::vector<std::string> row{take_cell()};
        while (take(separator_)) {
            row.push_back(take_cell());
        }
        take('\r');
        take('\n');
        if (!std::ranges::all_of(row, &std::string::empty)) {
            return row;
        }
    }
    return {};
}

std::string CsvReader::take_cell() {
    while (take(' ')) {
    }
    const bool is_quoted = take('"');
    std::string cell = is_quoted ? take_quoted() : "";
    const std::array ends{separator_, '\r', '\n'};
    std::string_view bare = rest_.substr(0, rest_.find_first_of(ends.data(), 0, ends.size()));
    rest_.remove_prefix(bare.size());
    bare = bare.substr(0, bare.find_last_not_of(' ') + 1);
    if (is_quoted && !bare.empty()) {
        throw InvalidInput("text follows a closing quote");
    }
    return cell.append(bare);
}

std::string CsvReader::take_quoted() {
    std::string cell;
    while (true) {
        const std::size_t end = rest_.find('"');
        if (end == std::string_view::npos) {
            throw InvalidInput("a quote is never closed");
        }
        cell += rest_.substr(0, end);
        rest_.remove_prefix(end + 1);
        if (!take('"')) {
            line_ += static_cast<std::size_t>(std::ranges::count(cell, '\n'));
            return cell;
        }
        cell += '"';
    }
}

bool CsvReader::take(char c) {
    const bool found = rest_.starts_with(c);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
}

}  // namespace headgate

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace headgate {

// Text as one cell, which a spreadsheet shows and never takes for a formula.
std::string csv_cell(std::string_view text);

// RFC 4180, with any line ends. Spaces around a cell do not count, unless they are in its quotes.
class CsvReader {
public:
    // The text must outlive the reader.
    CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

    // The next row that is not blank; empty at the end. Throws InvalidInput.
    std::vector<std::string> next();

    // Where that row starts, from 1.
    [[nodiscard]] std::size_t line() const { return row_line_; }

private:
    std::string take_cell();
    std::string take_quoted();
    bool take(char c);

    std::string_view rest_;
    char separator_;
    std::size_t line_ = 1;
    std::size_t row_line_ = 1;
};

}  // namespace headgate

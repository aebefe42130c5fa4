#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace headgate {

// Text as one cell, which a spreadsheet shows and never takes for a formula.
std::string csv_cell(std::string_view text);

struct CsvRow {
    std::size_t line = 1;  // where it starts
    std::vector<std::string> cells;
};

// RFC 4180, with any line ends. Spaces around a cell do not count, unless they are in its quotes.
// Gives `take` each row that is not blank, for as long as that returns true. An InvalidInput, also
// from `take`, is thrown as "line N: cause".
void read_csv(std::string_view text, char separator,
              const std::function<bool(const CsvRow&)>& take);

}  // namespace headgate

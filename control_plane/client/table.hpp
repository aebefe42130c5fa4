#pragma once

#include <cstdio>
#include <memory>

#include "control_plane/input/field.hpp"

namespace headgate {

struct Column {
    std::string title;
    std::string member;
};

// Objects in aligned columns, with numbers to the right and "-" for null. The widths are known only
// after the last row, so a long table waits in a temporary file.
class Table {
public:
    explicit Table(const std::vector<Column>& columns);

    void add(const Json& row);
    void print();

private:
    struct Layout {
        std::string member;
        std::size_t width = 0;
        bool numeric = false;
    };

    void add_cell(Layout& column, const Json& value);
    void print_lines(std::string_view lines) const;

    std::vector<Layout> columns_;
    std::string lines_;  // each cell ends with a tab
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> earlier_lines_{nullptr, std::fclose};
};

void print_table(const Json& rows, const std::vector<Column>& columns);

}  // namespace headgate

#pragma once

#include "control_plane/client/long_text.hpp"
#include "control_plane/input/field.hpp"

namespace headgate {

struct Column {
    std::string title;
    std::string member;
};

// Objects in aligned columns, with numbers to the right and "-" for null.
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

    static std::string cell_for(Layout& column, const Json& value);
    void print_lines(std::string_view lines) const;

    std::vector<Layout> columns_;
    LongText lines_;  // each cell ends with a tab
};

void print_table(const Json& rows, const std::vector<Column>& columns);

}  // namespace headgate

#include "control_plane/client/table.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

namespace headgate {
namespace {

constexpr std::size_t most_bytes_in_memory = 1 << 20;

std::string cell_text(const Json& value) {
    std::string text = value.is_string() ? value.get<std::string>()
                       : value.is_null() ? "-"
                                         : value.dump();
    // They would reach the terminal as commands.
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    return text;
}

std::size_t characters_in(std::string_view text) {
    return static_cast<std::size_t>(
        std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0) != 0x80; }));
}

}  // namespace

Table::Table(const std::vector<Column>& columns) {
    for (const Column& column : columns) {
        add_cell(columns_.emplace_back(Layout{column.member}), column.title);
    }
}

void Table::add_cell(Layout& column, const Json& value) {
    const std::string text = cell_text(value);
    column.width = std::max(column.width, characters_in(text));
    column.numeric |= value.is_number();
    lines_.append(text) += '\t';
}

void Table::add(const Json& row) {
    for (Layout& column : columns_) {
        add_cell(column, row.value(column.member, Json()));
    }
    if (lines_.size() < most_bytes_in_memory) {
        return;
    }
    if (!earlier_lines_) {
        earlier_lines_.reset(std::tmpfile());
    }
    std::FILE* file = earlier_lines_.get();
    const std::size_t size = lines_.size();
    if (file == nullptr || std::fwrite(&size, sizeof(size), 1, file) != 1 ||
        std::fwrite(lines_.data(), size, 1, file) != 1 || std::fflush(file) != 0) {
        throw std::system_error(errno, std::generic_category(),
                                "cannot keep a long table in a temporary file");
    }
    lines_.clear();
}

void Table::print_lines(std::string_view lines) const {
    while (!lines.empty()) {
        std::string line;
        for (const Layout& column : columns_) {
            const std::size_t end = lines.find('\t');
            const auto cell = std::exchange(lines, lines.substr(end + 1)).substr(0, end);
            const std::size_t gap = column.width - characters_in(cell);
            line.append(column.numeric ? gap : 0, ' ').append(cell);
            line.append((column.numeric ? 0 : gap) + 2, ' ');
        }
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

void Table::print() {
    if (std::FILE* file = earlier_lines_.get()) {
        bool readable = std::fseek(file, 0, SEEK_SET) == 0;
        for (std::size_t size = 0; readable && std::fread(&size, sizeof(size), 1, file) == 1;) {
            std::string lines(size, '\0');
            readable = std::fread(lines.data(), size, 1, file) == 1;
            print_lines(readable ? lines : "");
        }
        if (!readable || std::ferror(file) != 0) {
            throw std::runtime_error("cannot read a long table back from its temporary file");
        }
    }
    print_lines(lines_);
}

void print_table(const Json& rows, const std::vector<Column>& columns) {
    Table table(columns);
    for (const Json& row : rows) {
        table.add(row);
    }
    table.print();
}

}  // namespace headgate

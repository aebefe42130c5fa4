#include "control_plane/consumers/key_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include <nlohmann/json.hpp>

#include "control_plane/text/csv.hpp"

namespace headgate {
namespace {

constexpr std::string_view export_format = "headgate-keys";
constexpr std::int64_t export_version = 1;
constexpr std::string_view blank_characters = " \t\r\n";

// What `work` returns. An InvalidInput from it is blamed on the line that is current by then.
template <typename Line, typename Work>
auto blame_line(Line line, Work work) {
    try {
        return work();
    } catch (const InvalidInput& error) {
        throw InvalidInput("line {}: {}", line(), error.what());
    }
}

// Gives the number of keys that follow.
std::size_t read_export_heading(const Field& heading) {
    if (heading["format"].text() != export_format) {
        heading["format"].fail("this is not an export of keys");
    }
    if (heading["version"].number(1, INT32_MAX) > export_version) {
        heading["version"].fail("a newer Headgate wrote this file");
    }
    return static_cast<std::size_t>(heading["keys"].number(0, INT32_MAX));
}

std::vector<KeyInFile> parse_key_lines(std::string_view text, Millis now) {
    std::vector<KeyInFile> keys;
    std::optional<std::size_t> announced;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        if (line.find_first_not_of(blank_characters) == std::string_view::npos) {
            continue;
        }
        blame_line([&] { return number; },
                   [&] {
                       const Json json = parse_json(line);
                       if (const Field object(json); object["format"]) {
                           announced = announced.value_or(0) + read_export_heading(object);
                       } else {
                           keys.push_back({number, read_imported_key(object, now)});
                       }
                   });
    }
    if (announced && *announced != keys.size()) {
        throw InvalidInput("its first line announces {} keys, but it holds {}", *announced,
                           keys.size());
    }
    return keys;
}

// "Expires at" and "expires_at" both give "expiresAt". A column without a name stays so.
std::string member_for_column(const std::string& title, std::size_t column) {
    constexpr std::array<std::string_view, 7> members{"key",       "id",        "consumer", "plan",
                                                      "createdAt", "expiresAt", "revokedAt"};
    const auto letters = [](std::string_view text) {
        std::string kept;
        for (const unsigned char c : text) {
            kept.append(std::isalnum(c) != 0 ? 1 : 0, static_cast<char>(std::tolower(c)));
        }
        return kept;
    };
    const auto* const found = std::ranges::find(members, letters(title), letters);
    // The title is not quoted: in a file without a header it would be a key.
    if (found == members.end() && !title.empty()) {
        throw InvalidInput(
            "column {} is none of consumer, plan, key, createdAt, expiresAt and revokedAt: the "
            "header must name only those",
            column);
    }
    return std::string(found == members.end() ? "" : *found);
}

Json row_object(const std::vector<std::string>& members, const std::vector<std::string>& cells) {
    Json object = Json::object();
    for (std::size_t i = 0; i < cells.size(); ++i) {
        if (cells[i].empty()) {
            continue;
        }
        if (i >= members.size() || members[i].empty() ||
            !object.emplace(members[i], cells[i]).second) {
            throw InvalidInput("column {} has a value, but no name of its own", i + 1);
        }
    }
    return object;
}

std::vector<KeyInFile> parse_key_table(std::string_view text, Millis now) {
    // No column's name holds a separator.
    const std::size_t first = text.find_first_of(",;\t|");
    CsvReader reader(text, first == std::string_view::npos ? ',' : text[first]);
    return blame_line(
        [&] { return reader.line(); },
        [&] {
            std::vector<std::string> members = reader.next();
            for (std::size_t i = 0; i < members.size(); ++i) {
                members[i] = member_for_column(members[i], i + 1);
            }
            std::vector<KeyInFile> keys;
            for (auto cells = reader.next(); !cells.empty(); cells = reader.next()) {
                const Json object = row_object(members, cells);
                keys.push_back({reader.line(), read_imported_key(Field(object), now)});
            }
            return keys;
        });
}

}  // namespace

std::string export_heading(std::size_t keys) {
    return fmt::format(R"({{"format":"{}","version":{},"keys":{}}})", export_format, export_version,
                       keys);
}

std::vector<KeyInFile> parse_key_file(std::string_view text, Millis now) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    if (text.find('\0') != std::string_view::npos) {
        throw InvalidInput("it is not UTF-8 text");
    }
    const std::size_t start = text.find_first_not_of(blank_characters);
    if (start == std::string_view::npos) {
        throw InvalidInput("it is empty");
    }
    return text[start] == '{' ? parse_key_lines(text, now) : parse_key_table(text, now);
}

}  // namespace headgate

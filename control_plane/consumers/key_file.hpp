#pragma once

// The files that `headgate keys export` writes and `headgate keys import` reads.

#include <set>

#include "control_plane/consumers/api_key.hpp"

namespace headgate {

struct KeyInFile {
    std::size_t line = 0;
    ApiKey key;
};

struct KeyFile {
    std::vector<KeyInFile> keys;
    std::set<std::string> ignored_columns;
};

// The first line of an export. One line for each key follows, as key_json gives it.
std::string export_heading(std::size_t keys);

// An export, any JSON Lines of keys, or CSV with a header. Throws InvalidInput as "line N: cause".
KeyFile parse_key_file(std::string_view bytes, Millis now);

}  // namespace headgate

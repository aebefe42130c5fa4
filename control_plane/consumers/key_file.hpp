#pragma once

// The files that `headgate keys export` writes and `headgate keys import` reads.

#include "control_plane/consumers/api_key.hpp"

namespace headgate {

struct KeyInFile {
    std::size_t line = 0;
    ApiKey key;
};

// The first line of an export. One line for each key follows, as key_json gives it.
std::string export_heading(std::size_t keys);

// An export, any JSON Lines of keys, or CSV with a header. Throws InvalidInput as "line N: cause".
std::vector<KeyInFile> parse_key_file(std::string_view text, Millis now);

}  // namespace headgate

#pragma once

#include <string>
#include <string_view>

namespace headgate {

// Stands for a byte that is no part of a character. Unicode keeps U+FDD0 for such inner use.
inline constexpr std::string_view undecodable = "\uFDD0";

// A file's text as valid UTF-8, without its byte-order mark. Only that mark makes it UTF-16 or 32.
std::string decode_text(std::string_view bytes);

}  // namespace headgate

#pragma once

#include <string_view>

namespace headgate {

// Throws InvalidInput, with the way to write it, for a pattern in the syntax of another gateway or
// framework. Taken as plain text it would match nothing, and leave open what it was to guard.
void refuse_foreign_pattern(std::string_view text);

}  // namespace headgate

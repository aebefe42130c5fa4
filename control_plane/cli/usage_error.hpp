#pragma once

#include <CLI/App.hpp>

namespace headgate {

// For words that make no command: the help of the command that was meant, and then, where the eye
// falls, what is wrong.
std::string usage_error_text(const CLI::App* app, const CLI::Error& error);

}  // namespace headgate

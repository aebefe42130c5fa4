#pragma once

// The making of a command that calls a running gateway's admin API.

#include <CLI/App.hpp>

#include "control_plane/client/actions.hpp"

namespace headgate {

using actions::Session;
using Given = const CLI::App&;  // a command, once its words are parsed
using Action = void (*)(const Session&, Given);

// With `--json`, and the options that say which gateway.
CLI::App& add_action(CLI::App& parent, const std::string& name, const std::string& description,
                     Action action);

// An empty value is refused: from a script's unset variable, it must not mean "all of them".
CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& type,
                      const std::string& description);

// Empty if the option was not given.
std::string value_of(Given given, const std::string& name);

// The API's name for each option, and the option.
using OptionNames = std::initializer_list<std::pair<const char*, const char*>>;
actions::Options options_of(Given given, OptionNames names);

}  // namespace headgate

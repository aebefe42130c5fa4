#include "control_plane/cli/usage_error.hpp"

#include <fmt/format.h>

#include "control_plane/cli/commands.hpp"
#include "control_plane/input/spelling.hpp"
#include "shared/text/named_value.hpp"

namespace headgate {
namespace {

std::string unknown_word(std::string_view kind, const std::string& word,
                         const std::vector<std::string>& known) {
    return fmt::format("unknown {} \"{}\"; {}", kind, word,
                       name_hint(word, std::vector<std::string_view>(known.begin(), known.end())));
}

std::string option_mistake(const CLI::App& command, const std::string& option) {
    for (const CLI::App* later = &command; !later->get_subcommands().empty();) {
        later = later->get_subcommands().front();
        if (later->get_subcommands().empty() && later->get_option_no_throw(option) != nullptr) {
            return fmt::format("{} must come after \"{}\"", option, later->get_name());
        }
    }
    std::vector<std::string> known;
    for (const CLI::Option* each : command.get_options(&CLI::Option::nonpositional)) {
        known.push_back(each->get_name());
    }
    return unknown_word("option", option, known);
}

std::string word_mistake(const CLI::App& command, const std::string& word) {
    std::vector<std::string> known;
    for (const CLI::App* each : visible_commands(command)) {
        known.push_back(each->get_name());
    }
    if (!known.empty()) {
        return unknown_word("command", word, known);
    }
    return fmt::format(
        "\"{}\" was not expected: it may lack an option before it, or quotes around "
        "a value with spaces",
        word);
}

// CLI11 would say what is missing, and not name the word that it did not know.
std::string mistake_in(const CLI::App& app, const CLI::Error& error) {
    const CLI::App* command = &app;
    while (command->remaining().empty() && !command->get_subcommands().empty()) {
        command = command->get_subcommands().front();
    }
    if (command->remaining().empty()) {
        return error.what();
    }
    const std::string word = command->remaining().front();
    return word.starts_with('-')
               ? option_mistake(*command, std::string(split_named_value(word).name))
               : word_mistake(*command, word);
}

}  // namespace

std::string usage_error_text(const CLI::App* app, const CLI::Error& error) {
    return fmt::format("{}headgate: {}\n", app->help(), mistake_in(*app, error));
}

}  // namespace headgate

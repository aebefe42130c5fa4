#include <CLI/CLI.hpp>
#include <cstdlib>

#include <fmt/core.h>

#include "control_plane/cli/commands.hpp"
#include "control_plane/input/spelling.hpp"
#include "shared/text/named_value.hpp"

namespace {

// CLI11 would say what is missing, and not name the word that it did not know.
std::string failure_message(const CLI::App* app, const CLI::Error& error) {
    const CLI::App* command = app;
    while (command->remaining().empty() && !command->get_subcommands().empty()) {
        command = command->get_subcommands().front();
    }
    const std::vector<std::string> unknown = command->remaining();
    const bool is_option = !unknown.empty() && unknown.front().starts_with('-');
    std::vector<std::string> names;
    if (is_option) {
        for (const CLI::Option* option : command->get_options(&CLI::Option::nonpositional)) {
            names.push_back(option->get_name());
        }
    } else {
        for (const CLI::App* known : command->get_subcommands({})) {
            names.push_back(known->get_name());
        }
    }
    if (unknown.empty() || names.empty()) {
        return CLI::FailureMessage::help(app, error);
    }
    const std::string word(headgate::split_named_value(unknown.front()).name);
    return fmt::format(
        "headgate: unknown {} \"{}\"; {}\n{}", is_option ? "option" : "command", word,
        headgate::name_hint(word, std::vector<std::string_view>(names.begin(), names.end())),
        app->help());
}

int run_command(int argc, char** argv) {
    CLI::App app("An API gateway on nginx and Redis", "headgate");
    app.set_version_flag("--version", "headgate " HEADGATE_VERSION);
    app.require_subcommand(1);
    app.failure_message(failure_message);
    headgate::add_serve_command(app);
    headgate::add_check_command(app);
    headgate::add_reload_command(app);
    headgate::add_upgrade_command(app);
    headgate::add_operator_commands(app);
    headgate::add_self_description_commands(app);
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        constexpr int usage_error = 2;
        return app.exit(error) == 0 ? EXIT_SUCCESS : usage_error;
    }
    return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
    int status = EXIT_FAILURE;
    try {
        status = run_command(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "headgate: %s\n", error.what());
    }
    // Not by exit: a thread may still be waiting for a name server, and using static data.
    if (std::fflush(nullptr) != 0) {
        std::perror("headgate: cannot write the output");
        status = EXIT_FAILURE;
    }
    std::quick_exit(status);
}

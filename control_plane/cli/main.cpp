#include <CLI/CLI.hpp>
#include <cstdlib>

#include <fmt/core.h>

#include "control_plane/cli/commands.hpp"

namespace {

int run_command(int argc, char** argv) {
    CLI::App app("An API gateway on nginx and Redis", "headgate");
    app.set_version_flag("--version", "headgate " HEADGATE_VERSION);
    app.require_subcommand(1);
    app.failure_message(CLI::FailureMessage::help);
    headgate::add_serve_command(app);
    headgate::add_check_command(app);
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

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include "control_plane/cli/commands.hpp"
#include "control_plane/cli/usage_error.hpp"

namespace {

// Last word first, as CLI11 takes them. `help keys` stands for `keys --help`.
std::vector<std::string> words_of(int argc, char** argv) {
    std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
    if (!words.empty() && words.front() == "help") {
        words.erase(words.begin());
        // Not after an option, which could take it for its value.
        words.insert(std::ranges::find_if(words, [](auto& word) { return word.starts_with('-'); }),
                     "--help");
    }
    std::ranges::reverse(words);
    return words;
}

// After what has been printed, also where both go to one pipe.
void print_failure(const std::string& cause) {
    std::fflush(stdout);
    std::fprintf(stderr, "headgate: %s\n", cause.c_str());
}

int run_command(int argc, char** argv) {
    CLI::App app("An API gateway on nginx and Redis", "headgate");
    app.set_version_flag("--version", "headgate " HEADGATE_VERSION);
    app.require_subcommand(1);
    app.failure_message(headgate::usage_error_text);
    headgate::add_serve_command(app);
    headgate::add_check_command(app);
    headgate::add_reload_command(app);
    headgate::add_upgrade_command(app);
    headgate::add_keys_command(app);
    headgate::add_consumer_commands(app);
    headgate::add_services_command(app);
    headgate::add_usage_commands(app);
    headgate::add_support_commands(app);
    headgate::add_backup_commands(app);
    headgate::add_self_description_commands(app);
    try {
        app.parse(words_of(argc, argv));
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
    } catch (const std::filesystem::filesystem_error& error) {
        print_failure(
            fmt::format("cannot use {}: {}", error.path1().string(), error.code().message()));
    } catch (const std::exception& error) {
        print_failure(error.what());
    }
    // Not by exit: a thread may still be waiting for a name server, and using static data.
    if (std::fflush(nullptr) != 0) {
        std::perror("headgate: cannot write the output");
        status = EXIT_FAILURE;
    }
    std::quick_exit(status);
}

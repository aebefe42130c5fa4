#include "control_plane/cli/action_command.hpp"

#include <cstdlib>

#include "control_plane/daemon/locked_folders.hpp"
#include "control_plane/settings/values.hpp"

namespace headgate {
namespace {

std::string given_token(const CLI::App& command) {
    const std::string file = value_of(command, "--token-file");
    const char* const variable = std::getenv("HEADGATE_TOKEN");
    return !file.empty() ? read_token_file(file) : variable != nullptr ? variable : "";
}

Path state_folder_for(const CLI::App& command) {
    const std::string chosen = value_of(command, "--state-dir");
    return chosen.empty() ? default_state_folder() : Path(chosen);
}

std::optional<AdminAccess> local_access(const CLI::App& command) {
    const bool is_chosen =
        command.count("--state-dir") > 0 || std::getenv("HEADGATE_STATE_DIR") != nullptr;
    const auto access = find_admin_access(state_folder_for(command));
    return access || is_chosen ? access : find_admin_access(system_state_folder);
}

// The token that was found goes to the gateway that it was found with, and nowhere else.
AdminAccess access_for(const CLI::App& command) {
    AdminAccess given{value_of(command, "--admin"), given_token(command)};
    given.url.erase(given.url.find_last_not_of('/') + 1);
    if (!given.url.empty() && given.url.find("://") == std::string::npos) {
        given.url.insert(0, "http://");
    }
    if (!given.url.empty() && !given.token.empty()) {
        return given;
    }
    const auto local = local_access(command);
    if (!given.url.empty() && (!local || given.url != local->url)) {
        throw InvalidInput(
            "{}, from --admin or HEADGATE_ADMIN, needs a token in HEADGATE_TOKEN or --token-file",
            given.url);
    }
    if (!local) {
        throw InvalidInput(
            "no gateway is running with the state folder {}: give --state-dir, or --admin with a "
            "token in HEADGATE_TOKEN or --token-file",
            state_folder_for(command).string());
    }
    return {local->url, given.token.empty() ? local->token : given.token};
}

}  // namespace

CLI::App& add_action(CLI::App& parent, const std::string& name, const std::string& description,
                     Action action) {
    CLI::App& command = *parent.add_subcommand(name, description);
    command.add_flag("--json")->description("Print JSON, for scripts");
    for (CLI::Option* option :
         {add_text(command, "--state-dir", "DIR", "The state folder of a gateway on this machine"),
          add_text(command, "--admin", "URL", "The admin listener of another gateway")
              ->envname("HEADGATE_ADMIN"),
          add_text(command, "--token-file", "FILE", "Its admin token; or set HEADGATE_TOKEN")}) {
        option->group("Which gateway");
    }
    command.callback([&command, action] {
        if (!command.get_subcommands().empty()) {
            return;
        }
        // It would be passed over, and the action could reach another gateway.
        for (const CLI::Option* option : command.get_parent()->parse_order()) {
            if (option->get_envname().empty() ||
                std::getenv(option->get_envname().c_str()) == nullptr) {
                throw InvalidInput("{} must come after \"{}\"", option->get_name(),
                                   command.get_name());
            }
        }
        action({AdminClient(access_for(command)), command.count("--json") > 0}, command);
    });
    return command;
}

CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& type,
                      const std::string& description) {
    return command.add_option(name)
        ->description(description)
        ->type_name(type)
        ->check([](const std::string& value) { return value.empty() ? "must not be empty" : ""; });
}

std::string value_of(Given given, const std::string& name) {
    return given[name]->empty() ? "" : given[name]->as<std::string>();
}

actions::Options options_of(Given given, OptionNames names) {
    actions::Options options;
    for (const auto& [member, option] : names) {
        if (given.count(option) > 0) {
            options[member] = value_of(given, option);
        }
    }
    return options;
}

}  // namespace headgate

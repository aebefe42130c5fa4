// `backup` and `restore`.

#include "control_plane/cli/action_command.hpp"
#include "control_plane/cli/commands.hpp"

namespace headgate {

void add_backup_commands(CLI::App& app) {
    CLI::App& backup = add_action(app, "backup", "Save all that the fleet stores in a file",
                                  [](const Session& session, Given given) {
                                      actions::back_up(session, value_of(given, "file"));
                                  });
    add_text(backup, "file", "FILE", "It gets the mode 0600")->required();

    CLI::App& restore = add_action(
        app, "restore", "Bring a backup into the fleet", [](const Session& session, Given given) {
            actions::restore(session, value_of(given, "file"),
                             given.count("--force") > 0 && given["--force"]->as<bool>());
        });
    add_text(restore, "file", "FILE", "From `headgate backup`")->required();
    restore.add_flag("--force")->description("Even over newer data. Revoked keys stay revoked");
}

}  // namespace headgate

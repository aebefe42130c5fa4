// `keys`.

#include "control_plane/cli/action_command.hpp"
#include "control_plane/cli/commands.hpp"

namespace headgate {
namespace {

actions::Options key_options_of(Given given) {
    return options_of(given, {{"label", "--label"}, {"scopes", "--scopes"}});
}

void add_key_options(CLI::App& command) {
    add_text(command, "--label", "TEXT", "What the key is for; or none");
    add_text(command, "--scopes", "LIST", "What it may do, as in reports,orders:read; or none");
}

void add_key_lifetime_commands(CLI::App& keys) {
    const std::string when = "A duration such as 30d, a UTC date such as 2027-01-31, or a time";
    CLI::App& issue = add_action(
        keys, "issue", "Issue a key, and show it once", [](const Session& session, Given given) {
            actions::issue_key(session, value_of(given, "consumer"), value_of(given, "--plan"),
                               value_of(given, "--expires"), key_options_of(given));
        });
    add_text(issue, "consumer", "NAME", "Whose key it is")->required();
    add_text(issue, "--plan", "PLAN", "Required for a new consumer");
    add_text(issue, "--expires", "WHEN", when);
    add_key_options(issue);

    CLI::App& edit = add_action(
        keys, "set", "Change a key's label or scopes", [](const Session& session, Given given) {
            actions::edit_key(session, value_of(given, "id"), key_options_of(given));
        });
    add_text(edit, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
    add_key_options(edit);

    CLI::App& expire = add_action(
        keys, "expire", "Set when a key expires", [](const Session& session, Given given) {
            actions::expire_key(session, value_of(given, "id"), value_of(given, "when"));
        });
    add_text(expire, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
    add_text(expire, "when", "WHEN", when + "; or now, or never")->required();

    CLI::App& revoke = add_action(keys, "revoke", "Revoke a key for good",
                                  [](const Session& session, Given given) {
                                      actions::revoke_key(session, value_of(given, "id"));
                                  });
    add_text(revoke, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
}

}  // namespace

void add_keys_command(CLI::App& app) {
    CLI::App& keys = *app.add_subcommand("keys", "Manage API keys and their consumers");
    keys.require_subcommand(1);
    add_key_lifetime_commands(keys);

    CLI::App& list =
        add_action(keys, "list", "List keys, by consumer", [](const Session& session, Given given) {
            actions::list_keys(session, value_of(given, "--consumer"));
        });
    add_text(list, "--consumer", "NAME", "Only this consumer's");

    CLI::App& move = add_action(keys, "move", "Move a consumer, with all its keys, to another plan",
                                [](const Session& session, Given given) {
                                    actions::move_consumer(session, value_of(given, "consumer"),
                                                           value_of(given, "plan"));
                                });
    add_text(move, "consumer", "NAME", "The consumer")->required();
    add_text(move, "plan", "PLAN", "Its new plan")->required();

    CLI::App& save = add_action(keys, "export", "Write all consumers and the hashes of their keys",
                                [](const Session& session, Given given) {
                                    actions::export_keys(session, value_of(given, "file"));
                                });
    add_text(save, "file", "FILE", "By default standard output");

    CLI::App& load = add_action(keys, "import", "Read an export, or take over existing keys",
                                [](const Session& session, Given given) {
                                    actions::import_keys(session, value_of(given, "file"));
                                });
    add_text(load, "file", "FILE",
             "An export, or CSV with the columns consumer, plan and key; - for standard input")
        ->required();
}

}  // namespace headgate

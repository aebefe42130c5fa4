// For finding a cause: `status`, `refusals`, `traffic`, `reset` and `audit`.

#include "control_plane/cli/action_command.hpp"
#include "control_plane/cli/commands.hpp"

namespace headgate {
namespace {

void add_caller_options(CLI::App& command) {
    CLI::Option* consumer = add_text(command, "--consumer", "NAME", "A consumer");
    CLI::Option* address = add_text(command, "--address", "IP", "A caller without a key");
    add_text(command, "--key", "KEY", "Whoever sends this key; - reads it from standard input")
        ->excludes(consumer, address->excludes(consumer));
}

// False if none of those options was given.
bool act_on_caller(const Session& session, Given given, decltype(actions::show_caller) action) {
    for (const std::string kind : {"consumer", "address", "key"}) {
        if (const std::string name = value_of(given, "--" + kind); !name.empty()) {
            action(session, kind, kind == "key" && name == "-" ? read_secret("/dev/stdin") : name);
            return true;
        }
    }
    return false;
}

void add_status_commands(CLI::App& app) {
    add_caller_options(add_action(
        app, "status", "Show the gateway's health, or what a caller has left and why it is refused",
        [](const Session& session, Given given) {
            if (!act_on_caller(session, given, actions::show_caller)) {
                actions::show_gateway(session);
            }
        }));
    add_caller_options(add_action(app, "refusals",
                                  "Show the last hour's refusals of a caller, or of all consumers",
                                  [](const Session& session, Given given) {
                                      if (!act_on_caller(session, given, actions::show_refusals)) {
                                          actions::show_refusals(session, "", "");
                                      }
                                  }));
    CLI::App& traffic =
        add_action(app, "traffic", "Show the fleet's requests and latency by service",
                   [](const Session& session, Given given) {
                       actions::show_traffic(session, value_of(given, "search"));
                   });
    add_text(traffic, "search", "TEXT", "Only services whose names hold this");
}

void add_reset_command(CLI::App& app) {
    CLI::App& reset = add_action(
        app, "reset", "Give a caller its full limits again, on every node",
        [](const Session& session, Given given) {
            if (given.count("--all") > 0 && given["--all"]->as<bool>()) {
                actions::reset_all(session);
            } else if (!act_on_caller(session, given, actions::reset_caller)) {
                throw CLI::RequiredError("One of --consumer, --address, --key and --all");
            }
        });
    add_caller_options(reset);
    reset.add_flag("--all")
        ->description("Every caller. Keys, services and usage stay")
        ->excludes("--consumer", "--address", "--key");
}

void add_audit_command(CLI::App& app) {
    CLI::App& audit = add_action(
        app, "audit", "Show who changed what, newest first",
        [](const Session& session, Given given) {
            actions::show_audit(session,
                                options_of(given, {{"limit", "--limit"}, {"after", "--after"}}));
        });
    add_text(audit, "--limit", "N", "How many events; by default 100");
    add_text(audit, "--after", "ID", "Go on after this event");
}

}  // namespace

void add_support_commands(CLI::App& app) {
    add_status_commands(app);
    add_reset_command(app);
    add_audit_command(app);
}

}  // namespace headgate

// The commands that call a running gateway's admin API.

#include <cstdlib>

#include "control_plane/cli/commands.hpp"
#include "control_plane/client/actions.hpp"
#include "control_plane/daemon/locked_folders.hpp"

namespace headgate {
namespace {

using actions::Session;

// Empty if the option was not given.
std::string value_of(const CLI::App& command, const std::string& name) {
    return command[name]->empty() ? "" : command[name]->as<std::string>();
}

// An empty value, as from a script's unset variable, must not mean "all of them".
CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& type,
                      const std::string& description) {
    return command.add_option(name)
        ->description(description)
        ->type_name(type)
        ->check([](const std::string& value) { return value.empty() ? "must not be empty" : ""; });
}

std::string given_token(const CLI::App& command) {
    const std::string file = value_of(command, "--token-file");
    const char* const variable = std::getenv("HEADGATE_TOKEN");
    return !file.empty() ? read_secret(file) : variable != nullptr ? variable : "";
}

AdminAccess local_access(const CLI::App& command) {
    const std::string chosen = value_of(command, "--state-dir");
    const Path folder = chosen.empty() ? default_state_folder() : Path(chosen);
    auto access = find_admin_access(folder);
    if (!access && chosen.empty() && std::getenv("HEADGATE_STATE_DIR") == nullptr) {
        access = find_admin_access(system_state_folder);
    }
    if (!access) {
        throw InvalidInput(
            "no gateway is running with the state folder {}: give --state-dir, or --admin with a "
            "token in HEADGATE_TOKEN or --token-file",
            folder.string());
    }
    return *access;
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
    const AdminAccess local = local_access(command);
    if (!given.url.empty() && given.url != local.url) {
        throw InvalidInput("--admin needs a token, in HEADGATE_TOKEN or --token-file");
    }
    return {local.url, given.token.empty() ? local.token : given.token};
}

using Action = void (*)(const Session&, const CLI::App&);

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

// The API's name for each option, and the option.
using OptionNames = std::initializer_list<std::pair<const char*, const char*>>;

actions::Options options_of(const CLI::App& given, OptionNames names) {
    actions::Options options;
    for (const auto& [member, option] : names) {
        if (given.count(option) > 0) {
            options[member] = value_of(given, option);
        }
    }
    return options;
}

actions::Options key_options_of(const CLI::App& given) {
    return options_of(given, {{"label", "--label"}, {"scopes", "--scopes"}});
}

void add_key_options(CLI::App& command) {
    add_text(command, "--label", "TEXT", "What the key is for; or none");
    add_text(command, "--scopes", "LIST", "What it may do, as in reports,orders:read; or none");
}

void add_key_lifetime_commands(CLI::App& keys) {
    const std::string when = "A duration such as 30d, a UTC date such as 2027-01-31, or a time";
    CLI::App& issue = add_action(
        keys, "issue", "Issue a key, and show it once",
        [](const Session& session, const CLI::App& given) {
            actions::issue_key(session, value_of(given, "consumer"), value_of(given, "--plan"),
                               value_of(given, "--expires"), key_options_of(given));
        });
    add_text(issue, "consumer", "NAME", "Whose key it is")->required();
    add_text(issue, "--plan", "PLAN", "Required for a new consumer");
    add_text(issue, "--expires", "WHEN", when);
    add_key_options(issue);

    CLI::App& edit =
        add_action(keys, "set", "Change a key's label or scopes",
                   [](const Session& session, const CLI::App& given) {
                       actions::edit_key(session, value_of(given, "id"), key_options_of(given));
                   });
    add_text(edit, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
    add_key_options(edit);

    CLI::App& expire =
        add_action(keys, "expire", "Set when a key expires",
                   [](const Session& session, const CLI::App& given) {
                       actions::expire_key(session, value_of(given, "id"), value_of(given, "when"));
                   });
    add_text(expire, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
    add_text(expire, "when", "WHEN", when + "; or now, or never")->required();

    CLI::App& revoke = add_action(keys, "revoke", "Revoke a key for good",
                                  [](const Session& session, const CLI::App& given) {
                                      actions::revoke_key(session, value_of(given, "id"));
                                  });
    add_text(revoke, "id", "ID", "From `headgate keys list`; or an issued key itself")->required();
}

void add_keys_command(CLI::App& app) {
    CLI::App& keys = *app.add_subcommand("keys", "Manage API keys and their consumers");
    keys.require_subcommand(1);
    add_key_lifetime_commands(keys);

    CLI::App& list = add_action(keys, "list", "List keys, by consumer",
                                [](const Session& session, const CLI::App& given) {
                                    actions::list_keys(session, value_of(given, "--consumer"));
                                });
    add_text(list, "--consumer", "NAME", "Only this consumer's");

    CLI::App& move = add_action(keys, "move", "Move a consumer, with all its keys, to another plan",
                                [](const Session& session, const CLI::App& given) {
                                    actions::move_consumer(session, value_of(given, "consumer"),
                                                           value_of(given, "plan"));
                                });
    add_text(move, "consumer", "NAME", "The consumer")->required();
    add_text(move, "plan", "PLAN", "Its new plan")->required();

    CLI::App& save = add_action(keys, "export", "Write all consumers and the hashes of their keys",
                                [](const Session& session, const CLI::App& given) {
                                    actions::export_keys(session, value_of(given, "file"));
                                });
    add_text(save, "file", "FILE", "By default standard output");

    CLI::App& load = add_action(keys, "import", "Read an export, or take over existing keys",
                                [](const Session& session, const CLI::App& given) {
                                    actions::import_keys(session, value_of(given, "file"));
                                });
    add_text(load, "file", "FILE",
             "An export, or CSV with the columns consumer, plan and key; - for standard input")
        ->required();
}

void add_consumers_command(CLI::App& app) {
    using Given = const CLI::App&;
    CLI::App& consumers = *app.add_subcommand("consumers", "Manage customers and their terms");
    consumers.require_subcommand(1);
    add_action(consumers, "list", "List consumers",
               [](const Session& session, Given) { actions::list_consumers(session, ""); });

    CLI::App& show =
        add_action(consumers, "show", "Show one consumer", [](const Session& session, Given given) {
            actions::list_consumers(session, value_of(given, "consumer"));
        });
    add_text(show, "consumer", "NAME", "The consumer")->required();

    CLI::App& set =
        add_action(consumers, "set", "Make a consumer, or change one",
                   [](const Session& session, Given given) {
                       actions::set_consumer(session, value_of(given, "consumer"),
                                             options_of(given, {{"plan", "--plan"},
                                                                {"limits", "--limits"},
                                                                {"billingDay", "--billing-day"},
                                                                {"billingId", "--billing-id"}}));
                   });
    add_text(set, "consumer", "NAME", "The consumer")->required();
    add_text(set, "--plan", "PLAN", "Required for a new consumer");
    add_text(set, "--limits", "LIMITS", "Its own, as in 'rate=5/s, quota=900 window=day'; or none");
    add_text(set, "--billing-day", "DAY", "The day that starts its month, from 1 to 31; or none");
    add_text(set, "--billing-id", "ID", "What the billing system calls it; or none");

    CLI::App& erase = add_action(consumers, "erase", "Erase a consumer with its keys and usage",
                                 [](const Session& session, Given given) {
                                     actions::erase_consumer(session, value_of(given, "consumer"));
                                 });
    add_text(erase, "consumer", "NAME", "The consumer")->required();
}

void add_plans_command(CLI::App& app) {
    using Given = const CLI::App&;
    CLI::App& plans = *app.add_subcommand("plans", "Manage plans for the whole fleet");
    plans.require_subcommand(1);
    add_action(plans, "list", "List the plans, and where each comes from",
               [](const Session& session, Given) { actions::list_plans(session); });

    CLI::App& set = add_action(
        plans, "set", "Make a plan, or change one", [](const Session& session, Given given) {
            actions::set_plan(session, value_of(given, "name"), value_of(given, "limits"));
        });
    add_text(set, "name", "PLAN", "The plan")->required();
    add_text(set, "limits", "LIMITS", "As in 'rate=5/s, quota=900 window=day'")->required();

    CLI::App& erase = add_action(plans, "delete", "Delete a plan that has no consumers",
                                 [](const Session& session, Given given) {
                                     actions::delete_plan(session, value_of(given, "name"));
                                 });
    add_text(erase, "name", "PLAN", "The plan")->required();
}

CLI::App& add_service_action(CLI::App& services, const std::string& name,
                             const std::string& description, Action action) {
    CLI::App& command = add_action(services, name, description, action);
    add_text(command, "name", "NAME", "The service")->required();
    return command;
}

void add_services_command(CLI::App& app) {
    using Given = const CLI::App&;
    CLI::App& services =
        add_action(app, "services", "List the services and their instances, or change one",
                   [](const Session& session, Given) { actions::list_services(session, ""); });
    services.require_subcommand(0, 1);
    add_service_action(services, "show", "List one service's instances",
                       [](const Session& session, Given given) {
                           actions::list_services(session, value_of(given, "name"));
                       });

    CLI::App& weight = add_service_action(
        services, "weight", "Set an instance's share of the traffic, whatever it registers",
        [](const Session& session, Given given) {
            actions::weigh_instance(session, value_of(given, "name"), value_of(given, "uri"),
                                    value_of(given, "weight"));
        });
    add_text(weight, "uri", "URI", "The instance")->required();
    add_text(weight, "weight", "WEIGHT", "0 drains it; `own` gives it its own again")->required();

    const std::string file = "A registration in JSON; - for standard input";
    CLI::App& add = add_action(services, "register", "Register an instance, or renew it",
                               [](const Session& session, Given given) {
                                   actions::register_service(session, value_of(given, "file"));
                               });
    add_text(add, "file", "FILE", file)->required();

    CLI::App& set = add_service_action(
        services, "override", "Set a service's routes, whatever its instances say",
        [](const Session& session, Given given) {
            actions::override_service(session, value_of(given, "name"), value_of(given, "file"));
        });
    add_text(set, "file", "FILE", file)->required();
    add_service_action(services, "end-override", "Let the instances' own routes apply again",
                       [](const Session& session, Given given) {
                           actions::end_override(session, value_of(given, "name"));
                       });

    CLI::App& erase = add_service_action(
        services, "delete", "Remove a service, or one of its instances",
        [](const Session& session, Given given) {
            actions::delete_service(session, value_of(given, "name"), value_of(given, "--uri"));
        });
    add_text(erase, "--uri", "URI", "Only this instance");
}

void add_usage_command(CLI::App& app) {
    CLI::App& usage =
        add_action(app, "usage", "Show admitted requests and their units, for billing",
                   [](const Session& session, const CLI::App& given) {
                       AdminClient::Query query;
                       for (const std::string name : {"from", "to", "consumer", "service", "by"}) {
                           query[name] = value_of(given, "--" + name);
                       }
                       actions::show_usage(session, query, given.count("--csv") > 0);
                   });
    add_text(usage, "--from", "DATE", "The first day in UTC; by default the first of the month");
    add_text(usage, "--to", "DATE", "The last day; by default today");
    add_text(usage, "--consumer", "NAME", "Only this consumer's");
    add_text(usage, "--service", "NAME", "Only this service's");
    add_text(usage, "--by", "LIST",
             "Some of day,consumer,service,plan,key; by default the first three");
    usage.add_flag("--csv")->description("Print CSV, for a spreadsheet")->excludes("--json");
}

void add_billing_command(CLI::App& app) {
    CLI::App& billing =
        add_action(app, "billing", "Show what waits for Stripe and webhooks, and what was refused",
                   [](const Session& session, const CLI::App&) { actions::show_billing(session); });
    billing.require_subcommand(0, 1);
    for (const auto& [name, description] :
         {std::pair("resend", "Send a consumer's refused usage now, even if Stripe may have it"),
          std::pair("dismiss", "Give up sending a consumer's refused usage")}) {
        CLI::App& remedy = add_action(
            billing, name, description, [](const Session& session, const CLI::App& given) {
                actions::remedy_refusals(session, given.get_name(), value_of(given, "consumer"));
            });
        add_text(remedy, "consumer", "NAME", "The consumer")->required();
    }
}

void add_credit_command(CLI::App& app) {
    CLI::App& credit =
        add_action(app, "credit", "Add to a consumer's prepaid balance",
                   [](const Session& session, const CLI::App& given) {
                       actions::add_credit(session, value_of(given, "consumer"),
                                           value_of(given, "amount"), value_of(given, "--id"));
                   });
    add_text(credit, "consumer", "NAME", "Whose balance it is")->required();
    add_text(credit, "amount", "N", "In units of cost")->required();
    add_text(credit, "--id", "ID", "Such as the payment's. The same one again adds nothing")
        ->required();
}

void add_caller_options(CLI::App& command) {
    CLI::Option* consumer = add_text(command, "--consumer", "NAME", "A consumer");
    CLI::Option* address = add_text(command, "--address", "IP", "A caller without a key");
    add_text(command, "--key", "KEY", "Whoever sends this key; - reads it from standard input")
        ->excludes(consumer, address->excludes(consumer));
}

// False if none of those options was given.
bool act_on_caller(const Session& session, const CLI::App& given,
                   decltype(actions::show_caller) action) {
    for (const std::string kind : {"consumer", "address", "key"}) {
        if (const std::string name = value_of(given, "--" + kind); !name.empty()) {
            action(session, kind, kind == "key" && name == "-" ? read_secret("/dev/stdin") : name);
            return true;
        }
    }
    return false;
}

void add_support_commands(CLI::App& app) {
    add_caller_options(add_action(
        app, "status", "Show the gateway's health, or what a caller has left and why it is refused",
        [](const Session& session, const CLI::App& given) {
            if (!act_on_caller(session, given, actions::show_caller)) {
                actions::show_gateway(session);
            }
        }));
    add_caller_options(add_action(app, "refusals",
                                  "Show the last hour's refusals of a caller, or of all consumers",
                                  [](const Session& session, const CLI::App& given) {
                                      if (!act_on_caller(session, given, actions::show_refusals)) {
                                          actions::show_refusals(session, "", "");
                                      }
                                  }));
    CLI::App& traffic =
        add_action(app, "traffic", "Show the fleet's requests and latency by service",
                   [](const Session& session, const CLI::App& given) {
                       actions::show_traffic(session, value_of(given, "search"));
                   });
    add_text(traffic, "search", "TEXT", "Only services whose names hold this");
    CLI::App& reset = add_action(
        app, "reset", "Give a caller its full limits again, on every node",
        [](const Session& session, const CLI::App& given) {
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
        [](const Session& session, const CLI::App& given) {
            actions::show_audit(session,
                                options_of(given, {{"limit", "--limit"}, {"after", "--after"}}));
        });
    add_text(audit, "--limit", "N", "How many events; by default 100");
    add_text(audit, "--after", "ID", "Go on after this event");
}

void add_backup_commands(CLI::App& app) {
    CLI::App& backup = add_action(app, "backup", "Save all that the fleet stores in a file",
                                  [](const Session& session, const CLI::App& given) {
                                      actions::back_up(session, value_of(given, "file"));
                                  });
    add_text(backup, "file", "FILE", "It gets the mode 0600")->required();

    CLI::App& restore =
        add_action(app, "restore", "Bring a backup into the fleet",
                   [](const Session& session, const CLI::App& given) {
                       actions::restore(session, value_of(given, "file"),
                                        given.count("--force") > 0 && given["--force"]->as<bool>());
                   });
    add_text(restore, "file", "FILE", "From `headgate backup`")->required();
    restore.add_flag("--force")->description("Even over newer data. Revoked keys stay revoked");
}

}  // namespace

void add_operator_commands(CLI::App& app) {
    add_keys_command(app);
    add_consumers_command(app);
    add_plans_command(app);
    add_services_command(app);
    add_credit_command(app);
    add_usage_command(app);
    add_billing_command(app);
    add_support_commands(app);
    add_audit_command(app);
    add_backup_commands(app);
}

}  // namespace headgate

// `services`.

#include "control_plane/cli/action_command.hpp"
#include "control_plane/cli/commands.hpp"

namespace headgate {
namespace {

CLI::App& add_service_action(CLI::App& services, const std::string& name,
                             const std::string& description, Action action) {
    CLI::App& command = add_action(services, name, description, action);
    add_text(command, "name", "NAME", "The service")->required();
    return command;
}

}  // namespace

void add_services_command(CLI::App& app) {
    const Action list = [](const Session& session, Given) { actions::list_services(session, ""); };
    CLI::App& services =
        add_action(app, "services", "List the services and their instances, or change one", list);
    services.require_subcommand(0, 1);
    add_action(services, "list", "List every service's instances", list);
    add_service_action(services, "show", "List one service's instances",
                       [](const Session& session, Given given) {
                           actions::list_services(session, value_of(given, "name"));
                       });

    CLI::App& weight = add_service_action(
        services, "weight", "Drain an instance, or set its share of the traffic",
        [](const Session& session, Given given) {
            actions::weigh_instance(session, value_of(given, "name"), value_of(given, "uri"),
                                    value_of(given, "weight"));
        });
    add_text(weight, "uri", "URI", "The instance, as `headgate services` lists it")->required();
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

}  // namespace headgate

#pragma once

#include <CLI/App.hpp>

namespace headgate {

// Each adds a subcommand, whose callback throws with the cause if it fails.
void add_serve_command(CLI::App& app);
void add_check_command(CLI::App& app);
void add_reload_command(CLI::App& app);
void add_upgrade_command(CLI::App& app);

// Those that call a running gateway's admin API.
void add_keys_command(CLI::App& app);
void add_consumer_commands(CLI::App& app);
void add_services_command(CLI::App& app);
void add_usage_commands(CLI::App& app);
void add_support_commands(CLI::App& app);
void add_backup_commands(CLI::App& app);

// `manual` and `complete`, which the help does not list.
void add_self_description_commands(CLI::App& app);

// Those that the help lists.
std::vector<const CLI::App*> visible_commands(const CLI::App& app);

}  // namespace headgate

#pragma once

// Talking to nginx. These calls block, and so run in the background.

#include "control_plane/nginx/render.hpp"
#include "control_plane/system/process.hpp"

namespace headgate {

Command nginx_command(const Site& site, const Path& config);

// Nothing if nginx does not answer on its control socket.
std::optional<std::string> ask_nginx(const Site& site, const std::string& path);

// The hash of the config that new connections get.
std::optional<std::string> live_config_hash(const Site& site);

// Has the workers reload the upstream config. Throws with the reason unless they then have the one
// with this digest.
void reload_upstreams(const Site& site, const std::string& digest);

// False if no master runs.
bool signal_master(const Site& site, int signal);

// A master that could not fork during a reload has no workers, and would never try again. True if
// this found one, and had it start some.
bool revive_workers(const Site& site);

// Has the master start another from the files on disk, which shares its listeners. Returns that
// one's pid once it has workers. Throws with the reason; the old one then serves on.
pid_t start_new_master(const Site& site, pid_t old_master);

// Checks the text, where the daemon has an nginx to check with, and swaps it in. Throws with
// nginx's reason; the old file then stays.
void install_config(const Site& site, const RenderedConfig& config);

// Has nginx load the installed config, and waits until that has taken over. True if it took a
// reload. Throws with the reason, after putting the last good file back.
// With `is_loading`, it has been told already.
bool activate_config(const Site& site, const std::string& hash, bool is_loading);

}  // namespace headgate

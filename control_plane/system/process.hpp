#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "control_plane/system/files.hpp"

namespace headgate {

struct Command {
    std::vector<std::string> words;
    Path folder;  // to run in
};

// On the PATH or, as nginx is for a plain user, in /usr/sbin. Throws InvalidInput.
Path find_program(const std::string& name);

// In a session of its own, so that a terminal's Ctrl-C reaches only the daemon, which then stops
// things in order. Without `output` the child writes to the daemon's streams.
pid_t spawn(const Command& command, const Descriptor* output = nullptr);

// Blocks. Nothing on success; otherwise what the command printed.
std::optional<std::string> failure_of(const Command& command);

// With its pid, this names a process for good. Nothing if it has ended.
std::optional<std::string> start_time_of(pid_t pid);

// As `ps` shows it; empty if there is no such process.
std::string title_of(pid_t pid);

bool works_in(pid_t pid, const Path& folder);

// Nothing where the kernel does not list them.
std::optional<std::vector<pid_t>> children_of(pid_t pid);

bool accepts_connections(const Path& unix_socket);

// The process that opened this socket, if it still runs and works in `folder`.
std::optional<pid_t> server_behind(const Path& unix_socket, const Path& folder);

// As sd_notify(3) does. Nothing happens without systemd.
void tell_service_manager(std::string_view state);

std::string host_name();

}  // namespace headgate

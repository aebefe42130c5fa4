#pragma once

// The private Redis's files after a crash. `data` is its folder.

#include "control_plane/system/files.hpp"

namespace headgate {

// After a power cut a file may have its new length and not the bytes, which then read as zeros.
// Redis drops a last command that is cut short, but refuses those. This cuts them off, and keeps a
// copy of the file if there is room. Redis must not be running. Throws std::system_error.
void repair_zeroed_tails(const Path& data);

// For a Redis that ended at its start: the cause, and what to do.
std::string explain_failed_start(const Path& data);

}  // namespace headgate

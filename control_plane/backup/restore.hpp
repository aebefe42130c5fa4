#pragma once

// A restore is a run of requests, which may go to any nodes. Everything here throws Declined.

#include "control_plane/store/store.hpp"
#include "shared/text/units.hpp"

namespace headgate::backup {

// Returns the id for the other steps, and ends any restore that is under way. Without `force` it
// is declined if the fleet has newer data than the backup.
std::string begin_restore(Store& store, Millis created, bool force);

// A block may be sent again. Returns the records of its services, which are for the registry.
std::vector<std::string> restore_block(Store& store, const std::string& id, std::string_view block);

// Declined if Redis may have lost a part meanwhile.
void finish_restore(Store& store, const std::string& id);

// One is under way, or was interrupted.
bool is_restore_unfinished(Store& store);

}  // namespace headgate::backup

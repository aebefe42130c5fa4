#pragma once

#include "control_plane/store/store.hpp"
#include "shared/text/units.hpp"

namespace headgate::backup {

// By the clock that times the audit trail. Throws Declined.
Millis redis_time(Store& store);

struct BackupStart {
    Millis time;
    std::string servers;
};

// Declined while a backup could not be whole.
BackupStart begin_backup(Store& store);

// Writes the file of a backup, a piece at a time. `is_billed` says whether the fleet's usage goes
// to Stripe. Throws Declined, and the file is then cut short.
void save_all(Store& store, const BackupStart& start, bool is_billed,
              const std::function<void(std::string_view)>& write);

}  // namespace headgate::backup

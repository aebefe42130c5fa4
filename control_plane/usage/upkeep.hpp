#pragma once

#include <set>

#include "control_plane/store/store.hpp"
#include "shared/usage/folder.hpp"

namespace headgate::usage {

// What a control plane does for usage in the background: it folds the inbox, and migrates format 1.
class Upkeep {
public:
    Upkeep(Loop& loop, redis::Client& redis, const RedisNames& names);

private:
    void migrate();

    Loop& loop_;
    redis::Client& redis_;
    RedisNames names_;
    Folder folder_;
    std::set<Day> unmigrated_;
    Timer fold_timer_;
    Timer migration_timer_;
};

}  // namespace headgate::usage

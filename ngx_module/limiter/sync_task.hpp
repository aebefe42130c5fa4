#pragma once

#include "shared/limits/sync.hpp"

namespace headgate {

// Of two for one entry, the later one is carried out.
enum class Purpose : std::uint8_t {
    hand_back,  // report, and give up what is left
    stand,      // the same, and take a standing lease: the caller has gone quiet
    renew,      // report, and top up
    serve,      // requests wait
};

// Why an entry is synced.
struct SyncTask {
    Limit limit;
    Purpose purpose = Purpose::hand_back;
    Tokens need = 0;
    Tokens unit = 1;
};

// What the node's state allows a sync to ask for.
struct SyncOffer {
    TermId term = 0;  // zero: no standing lease
    std::int64_t nodes = 1;
    bool no_spare = false;  // nothing beyond what waiting requests need
};

// The tokens that a caller has asked for lately are those of about this long.
inline constexpr Millis demand_horizon = 400;

}  // namespace headgate

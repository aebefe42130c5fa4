#pragma once

#include <optional>

#include "ngx_module/limiter/syncer.hpp"

namespace headgate {

// Walks over the node's leases, which have no timers while they stand. The workers take turns at a
// slow round, which hands back the idle ones and syncs again those that are in doubt. A quick round
// finds new stewards for the leases of a worker that has gone, or hands all back before a stop.
class Sweeper {
public:
    Sweeper(Zone& zone, Syncer& syncer) : zone_(zone), syncer_(syncer) {}

    void begin_quick_round() { quick_place_ = 0; }
    [[nodiscard]] bool is_in_quick_round() const { return quick_place_.has_value(); }

    // A bounded piece of work. A worker that is retiring takes on no more than it has.
    void step(bool is_retiring, Now now);

private:
    void step_quickly(Now now);
    void step_slowly(Now now);
    void inspect(Entry& entry, const Zone::Access& zone);

    Zone& zone_;
    Syncer& syncer_;
    std::optional<std::size_t> quick_place_;
};

}  // namespace headgate

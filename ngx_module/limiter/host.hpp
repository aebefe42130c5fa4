#pragma once

#include <string>
#include <string_view>

#include "ngx_module/limiter/fingerprint.hpp"
#include "shared/limits/sync.hpp"

namespace headgate {

// A request to Redis about one entry. It comes back with its reply.
struct Flight {
    Fingerprint entry_key;
    SyncRequest request;
};

// The world around one worker's limiter: nginx, or the simulator. None of these calls back at once.
class Host {
public:
    virtual ~Host() = default;

    // False while there is no point in asking about that counter.
    virtual bool can_reach(std::string_view counter) = 0;

    // Runs lua/lease.lua, and later calls Limiter::on_reply, once, even if no answer comes.
    virtual void send(const std::string& counter, const Flight& flight) = 0;

    // Limiter::run is due by then. A time that has come means at the end of this turn of the loop.
    virtual void wake_by(Millis time) = 0;
};

}  // namespace headgate

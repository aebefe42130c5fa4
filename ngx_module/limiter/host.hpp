#pragma once

#include <cstddef>
#include <string_view>

#include "ngx_module/limiter/time.hpp"

namespace headgate {

// The world around one worker's limiter, apart from Redis: nginx, or the simulator. None of these
// calls back at once.
class Host {
public:
    virtual ~Host() = default;

    virtual Now now() = 0;

    // Limiter::run is due by then. A time that has come means at the end of this turn of the loop.
    virtual void wake_by(Millis time) = 0;

    virtual void count_syncs(std::size_t sent, std::size_t failed) = 0;
    virtual void complain(std::string_view text) = 0;

    // What Redis has said so far may have been lost in a failover or a restart.
    virtual void on_new_primary() = 0;
};

}  // namespace headgate

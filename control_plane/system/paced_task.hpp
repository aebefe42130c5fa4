#pragma once

#include <algorithm>
#include <chrono>

#include "control_plane/system/loop.hpp"

namespace headgate {

// Runs a task that takes longer the more services there are: soon after it is asked for, and for
// no more than a twentieth of the loop's time.
class PacedTask {
public:
    PacedTask(Loop& loop, Task task) : task_(std::move(task)), timer_(loop, [this] { run(); }) {}

    void request() {
        if (!timer_.pending()) {
            timer_.after(std::chrono::ceil<std::chrono::milliseconds>(
                             std::max(rested_at_ - Clock::now(), Clock::duration::zero()))
                             .count());
        }
    }

    void run() {
        using namespace std::chrono_literals;
        timer_.cancel();
        const auto began_at = Clock::now();
        task_();
        rested_at_ = began_at + std::min<Clock::duration>(20 * (Clock::now() - began_at), 2s);
    }

private:
    using Clock = std::chrono::steady_clock;

    Task task_;
    Timer timer_;
    Clock::time_point rested_at_;
};

}  // namespace headgate

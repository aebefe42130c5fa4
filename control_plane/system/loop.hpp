#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "control_plane/system/work_queue.hpp"
#include "shared/text/units.hpp"

struct uv_loop_s;
struct uv_timer_s;

namespace headgate {

// The daemon's event loop. All of the daemon's state belongs to the thread that runs it. What a
// task throws is logged.
class Loop {
public:
    Loop();
    ~Loop();
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;

    [[nodiscard]] uv_loop_s* uv() const;

    // On a monotonic clock.
    [[nodiscard]] Millis now() const;

    void run();
    void stop();
    void on_signal(int number, Task task);

    // From any thread.
    void post(Task task) { poster()(std::move(task)); }

    // The same, for a thread that may outlive the loop. Its tasks are then dropped.
    [[nodiscard]] std::function<void(Task)> poster() const;

    // As WorkQueue::run, on the queue that the daemon's parts share.
    template <typename Work, typename Done>
    void in_background(Work work, Done done) {
        background_.run(std::move(work), std::move(done));
    }

private:
    struct State;

    std::shared_ptr<State> state_;
    WorkQueue background_;
};

// Must not outlive its loop.
class Timer {
public:
    Timer(Loop& loop, Task task);
    ~Timer();
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

    // Each replaces whatever was set before.
    void after(Millis delay);
    void every(Millis interval);
    void cancel();

    [[nodiscard]] bool pending() const;

private:
    void start(Millis delay, Millis interval);

    uv_timer_s* handle_;
    Task task_;
};

}  // namespace headgate

#include "control_plane/system/supervised.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <thread>
#include <utility>

#include "control_plane/system/log.hpp"

namespace headgate {
namespace {

constexpr Millis watch_interval = 50;
constexpr Millis time_to_terminate = 3 * second_ms;
constexpr Millis orphan_interval = 10;
constexpr Millis shortest_pause = 100;
constexpr Millis longest_pause = 5 * second_ms;

}  // namespace

Supervised::Supervised(Loop& loop, Program program)
    : loop_(loop), program_(std::move(program)), timer_(loop, [this] { watch(); }) {
    adopt();
}

// Only a daemon that fails to start gets here with a child.
Supervised::~Supervised() {
    if (running() && !adopted()) {
        kill(-group_, SIGTERM);
        waitpid(pid(), nullptr, 0);
    }
}

void Supervised::start() {
    if (!timer_.pending() && !stopped_) {
        if (!running()) {
            launch();
        }
        timer_.every(watch_interval);
    }
}

void Supervised::stop(int signal, Millis patience, Task stopped) {
    stopped_ = std::move(stopped);
    kill_at_ = loop_.now() + patience;
    if (running()) {
        kill(pid(), signal);
    }
    timer_.every(watch_interval / 5);
}

void Supervised::hand_over(pid_t successor, int signal) {
    kill(process_.pid, signal);
    predecessors_.push_back(
        std::exchange(process_, {successor, start_time_of(successor).value_or("0")}));
    version_ = program_.version;
    keep_record();
}

// The record has the process, its version and its group on one line, and then each predecessor.
void Supervised::adopt() {
    std::istringstream record(read_file_if_present(program_.record).value_or(""));
    Process found;
    record >> found.pid >> found.start_time >> version_ >> group_;
    if (found.pid <= 1) {
        return;
    }
    group_ = group_ > 1 ? group_ : found.pid;
    const auto start_time = start_time_of(found.pid);
    if (start_time == found.start_time && accepts_connections(program_.socket)) {
        process_ = found;
        while (record >> found.pid >> found.start_time) {
            predecessors_.push_back(found);
        }
        logging::info("adopted the running {} (pid {})", program_.name, pid());
    } else if (!start_time && accepts_connections(program_.socket)) {
        end_orphans();
    }
}

void Supervised::launch() {
    launched_at_ = loop_.now();
    std::filesystem::remove(program_.socket);
    group_ = spawn(program_.command);
    process_ = {group_, start_time_of(group_).value_or("0")};
    version_ = program_.version;
    keep_record();
}

void Supervised::keep_record() const {
    std::string text = fmt::format("{} {} {} {}\n", pid(), process_.start_time, version_, group_);
    for (const Process& predecessor : predecessors_) {
        text += fmt::format("{} {}\n", predecessor.pid, predecessor.start_time);
    }
    try {
        replace_file(program_.record, text);
    } catch (const std::system_error& error) {
        logging::warning("{}", error.what());
    }
}

bool Supervised::Process::has_ended() const {
    const pid_t reaped = waitpid(pid, nullptr, WNOHANG);
    return reaped == pid || (reaped < 0 && start_time_of(pid) != start_time);
}

// Workers without a master hold its ports, and the only copy of their usage. Asked to end, they
// write that down, which takes them milliseconds.
void Supervised::end_orphans() const {
    kill(-group_, SIGTERM);
    for (Millis waited = 0; waited < time_to_terminate && accepts_connections(program_.socket);
         waited += orphan_interval) {
        std::this_thread::sleep_for(std::chrono::milliseconds(orphan_interval));
    }
    kill(-group_, SIGKILL);
}

void Supervised::on_ended() {
    // A stop waits for the predecessors too.
    if (stopped_ && !predecessors_.empty()) {
        process_ = predecessors_.back();
        predecessors_.pop_back();
        return;
    }
    process_ = {};
    end_orphans();
    const Millis age = loop_.now() - launched_at_;
    pause_ = age > 2 * longest_pause ? 0 : std::clamp(2 * pause_, shortest_pause, longest_pause);
    if (!stopped_) {
        logging::error("{} has ended, and is started again", program_.name);
    }
}

void Supervised::watch() {
    std::erase_if(predecessors_, std::mem_fn(&Process::has_ended));
    if (running() && process_.has_ended()) {
        on_ended();
    } else if (!stopped_ && !running() && loop_.now() - launched_at_ >= pause_) {
        ++restarts_;
        launch();
    } else if (stopped_ && running() && loop_.now() >= kill_at_) {
        kill(-group_, std::exchange(hurried_, true) ? SIGKILL : SIGTERM);
        kill_at_ = loop_.now() + time_to_terminate;
    }
    if (stopped_ && !running()) {
        timer_.cancel();
        std::error_code ignored;
        std::filesystem::remove(program_.record, ignored);
        stopped_();
    }
}

}  // namespace headgate

#include "control_plane/client/interruption.hpp"

#include <unistd.h>

#include <atomic>
#include <tuple>
#include <utility>

namespace headgate {
namespace {

std::atomic<const OnInterruption*> current_interruption;

}  // namespace

OnInterruption::OnInterruption(const std::string& outcome, std::string leftover)
    : line_("\nheadgate: " + outcome + '\n'), leftover_(std::move(leftover)) {
    current_interruption = this;
    struct sigaction action{};
    action.sa_handler = handle;
    for (std::size_t i = 0; i < signals.size(); ++i) {
        sigaction(signals[i], nullptr, &before_[i]);
        if (before_[i].sa_handler != SIG_IGN) {  // as under nohup
            sigaction(signals[i], &action, nullptr);
        }
    }
}

OnInterruption::~OnInterruption() {
    for (std::size_t i = 0; i < signals.size(); ++i) {
        sigaction(signals[i], &before_[i], nullptr);
    }
}

void OnInterruption::handle(int signal) {
    const OnInterruption& self = *current_interruption;
    unlink(self.leftover_.c_str());
    std::ignore = write(STDERR_FILENO, self.line_.data(), self.line_.size());
    std::ignore = std::signal(signal, SIG_DFL);
    std::ignore = std::raise(signal);
}

}  // namespace headgate

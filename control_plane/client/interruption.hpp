#pragma once

#include <array>
#include <csignal>
#include <string>

namespace headgate {

// While one exists, Ctrl-C, SIGTERM or a closed terminal first removes `leftover`, if it is not
// empty, and prints `outcome`. The signal then ends the command as usual. One at a time.
class OnInterruption {
public:
    explicit OnInterruption(const std::string& outcome, std::string leftover = {});
    ~OnInterruption();
    OnInterruption(const OnInterruption&) = delete;
    OnInterruption& operator=(const OnInterruption&) = delete;

private:
    static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP};
    static void handle(int signal);

    std::string line_;
    std::string leftover_;
    std::array<struct sigaction, signals.size()> before_{};
};

}  // namespace headgate

#include "control_plane/client/progress.hpp"

#include <unistd.h>

#include <cstdio>

namespace headgate {

Progress::~Progress() {
    if (!unshown_.empty()) {
        print();
    }
    if (line_is_open_) {
        std::fputc('\n', stderr);
    }
}

void Progress::show(std::string text) {
    unshown_ = std::move(text);
    if (std::chrono::steady_clock::now() >= next_) {
        print();
    }
}

void Progress::print() {
    line_is_open_ = isatty(STDERR_FILENO) != 0;
    std::fprintf(stderr, line_is_open_ ? "\r%s\033[K" : "%s\n", unshown_.c_str());
    unshown_.clear();
    next_ =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(line_is_open_ ? 200 : 3000);
}

}  // namespace headgate

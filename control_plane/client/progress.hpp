#pragma once

#include <chrono>
#include <string>

namespace headgate {

// How far a long job has come, on standard error: one line that changes on a terminal, and
// otherwise a line every few seconds.
class Progress {
public:
    Progress() = default;
    ~Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;

    void show(std::string text);

private:
    void print();

    std::string unshown_;
    std::chrono::steady_clock::time_point next_{};
    bool line_is_open_ = false;
};

}  // namespace headgate

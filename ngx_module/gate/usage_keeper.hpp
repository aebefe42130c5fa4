#pragma once

#include <atomic>
#include <filesystem>
#include <set>

#include "ngx_module/config/config.hpp"
#include "ngx_module/usage/usage_ledger.hpp"

namespace headgate {

// Gets a worker's usage to Redis: once a second, before the worker exits, and otherwise by way of a
// file, which the first worker of the node sends later.
class UsageKeeper {
public:
    UsageKeeper(const MainConfig& config, redis::Client& redis,
                std::atomic<std::uint32_t>& files_written, ngx_log_t* log,
                std::function<void()> on_failure);
    ~UsageKeeper();

    UsageKeeper(const UsageKeeper&) = delete;
    UsageKeeper& operator=(const UsageKeeper&) = delete;

    void add(std::string_view consumer, std::string_view service, Tokens units, Millis wall) {
        ledger_.add(consumer, service, units, wall);
        timer_.cancelable = 0;
    }

private:
    void on_tick();
    void adopt_files();
    void write_file();

    std::filesystem::path folder_;
    std::string file_prefix_;
    std::string sender_;
    UsageLedger ledger_;
    std::atomic<std::uint32_t>& files_written_;  // by the node's workers, in shared memory
    std::uint32_t files_seen_ = 0;
    std::set<std::filesystem::path> adopted_;
    std::uint64_t ticks_ = 0;
    std::uint64_t ticks_exiting_ = 0;
    ngx_event_t timer_{};
};

}  // namespace headgate

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "ngx_module/usage/usage_batch.hpp"
#include "shared/limits/plan.hpp"
#include "shared/redis/client.hpp"
#include "shared/redis/names.hpp"

namespace headgate {

// What one worker has admitted and Redis has not yet acknowledged.
class UsageLedger {
public:
    // `sender` is unique to this ledger, in the whole fleet and for ever. Only the first of a run
    // of failures has a cause.
    UsageLedger(redis::Client& redis, RedisNames names, std::string sender,
                std::function<void(std::string_view cause)> on_failure);

    void add(std::string_view consumer, std::string_view service, Tokens units, Millis wall);

    // Batches that another worker left behind. `on_stored` runs once Redis has all of them.
    void adopt(std::vector<UsageBatch> batches, std::function<void()> on_stored);

    // Sends everything, a batch at a time, until one fails.
    void flush();

    [[nodiscard]] bool has_own_usage() const;

    // All own usage, sent or not, that Redis has not acknowledged. The ledger's last use.
    std::vector<UsageBatch> take_own_usage();

private:
    struct Counts {
        std::int64_t requests = 0;
        std::int64_t units = 0;
    };

    struct Queued {
        UsageBatch batch;
        std::function<void()> on_stored;
    };

    void seal();
    void send_next();

    redis::Client& redis_;
    RedisNames names_;
    std::string sender_;
    std::function<void(std::string_view)> on_failure_;
    std::map<std::int64_t, std::unordered_map<std::string, Counts>> open_;  // by day and row name
    bool has_open_usage_ = false;
    std::string row_name_;  // reused, so that counting a known row allocates nothing
    std::deque<Queued> queue_;
    std::int64_t batches_made_ = 0;
    bool sending_ = false;
    bool stuck_ = false;  // the last attempt failed
};

}  // namespace headgate

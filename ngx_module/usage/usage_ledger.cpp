#include "ngx_module/usage/usage_ledger.hpp"

#include <algorithm>
#include <utility>

#include "embedded/usage_lua.hpp"
#include "shared/callers/records.hpp"

namespace headgate {
namespace {

// Keeps each script call to about a millisecond of Redis's time.
constexpr std::size_t rows_per_batch = 250;

}  // namespace

UsageLedger::UsageLedger(redis::Client& redis, RedisNames names, std::string sender,
                         std::function<void(std::string_view)> on_failure)
    : redis_(redis),
      names_(std::move(names)),
      sender_(std::move(sender)),
      on_failure_(std::move(on_failure)) {}

void UsageLedger::add(std::string_view consumer, std::string_view service, Tokens units,
                      Millis wall) {
    row_name_.assign(consumer).append(1, '\t').append(service);
    Counts& counts = open_[wall / day_ms][row_name_];
    ++counts.requests;
    counts.units += units;
    has_open_usage_ = true;
}

void UsageLedger::adopt(std::vector<UsageBatch> batches, std::function<void()> on_stored) {
    if (batches.empty()) {
        on_stored();
        return;
    }
    for (UsageBatch& batch : batches) {
        queue_.push_back({std::move(batch), {}});
    }
    queue_.back().on_stored = std::move(on_stored);
}

void UsageLedger::flush() {
    // While Redis is away, usage adds up in its rows, so memory does not grow with time.
    if (!stuck_ && !sending_) {
        seal();
    }
    send_next();
}

bool UsageLedger::has_own_usage() const {
    return has_open_usage_ || std::ranges::any_of(queue_, [&](const Queued& queued) {
               return queued.batch.sender == sender_;
           });
}

std::vector<UsageBatch> UsageLedger::take_own_usage() {
    seal();
    std::vector<UsageBatch> batches;
    for (Queued& queued : std::exchange(queue_, {})) {
        if (queued.batch.sender == sender_) {
            batches.push_back(std::move(queued.batch));
        }
    }
    return batches;
}

void UsageLedger::seal() {
    for (auto& [day, rows] : open_) {
        std::erase_if(rows, [](const auto& row) { return row.second.requests == 0; });
        std::size_t room = 0;
        for (auto& [name, counts] : rows) {
            if (room == 0) {
                queue_.push_back({{sender_, ++batches_made_, utc_date(day * day_ms), {}}, {}});
                room = rows_per_batch;
            }
            --room;
            UsageRow& row = queue_.back().batch.rows.emplace_back(
                UsageRow{name, counts.requests, counts.units});
            std::ranges::replace(row.name, '\n', ' ');
            counts = {};
        }
    }
    std::erase_if(open_, [](const auto& day) { return day.second.empty(); });
    has_open_usage_ = false;
}

void UsageLedger::send_next() {
    if (sending_ || queue_.empty()) {
        return;
    }
    const UsageBatch& batch = queue_.front().batch;
    redis::Words arguments{batch.sender, std::to_string(batch.number)};
    for (const UsageRow& row : batch.rows) {
        arguments.insert(arguments.end(),
                         {row.name, std::to_string(row.requests), std::to_string(row.units)});
    }
    const std::string record = usage_record(names_, batch.date);
    const UsageRankings rankings = usage_rankings(names_, batch.date);
    sending_ = true;
    redis_.run(embedded::usage_lua,
               {record, record + ":senders", rankings.requests, rankings.units},
               std::move(arguments), [this](const redis::Reply& reply) {
                   sending_ = false;
                   const bool was_stuck = std::exchange(stuck_, !reply.ok());
                   if (stuck_) {
                       on_failure_(was_stuck ? "" : reply.text);
                       return;
                   }
                   if (const auto& on_stored = queue_.front().on_stored) {
                       on_stored();
                   }
                   queue_.pop_front();
                   if (was_stuck) {
                       seal();
                   }
                   send_next();
               });
}

}  // namespace headgate

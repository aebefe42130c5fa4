#pragma once

#include <compare>
#include <map>

#include "control_plane/store/store.hpp"

namespace headgate {

struct UsageQuery {
    Millis from = 0;         // the start of the first day
    Millis to = 0;           // the start of the last
    std::string consumer{};  // empty for all
    std::string service{};   // likewise

    // What the rows are not split by is summed.
    bool by_day = true;
    bool by_consumer = true;
    bool by_service = true;
};

// A part that the report is not split by is empty.
struct UsageGroup {
    std::string date;
    std::string consumer;
    std::string service;

    auto operator<=>(const UsageGroup&) const = default;
};

struct Usage {
    std::int64_t requests = 0;
    std::int64_t units = 0;
};

using UsageReport = std::map<UsageGroup, Usage>;

// Throws Declined, also for a report of more than a million rows.
UsageReport read_usage(Store& store, const UsageQuery& query);

std::string usage_json(const UsageQuery& query, const UsageReport& report);
std::string usage_csv(const UsageQuery& query, const UsageReport& report);

struct BusyConsumer {
    std::string name;
    Usage usage;
};

// Those with the most units on the day of `now`, in a time that their number does not change.
std::vector<BusyConsumer> busiest_consumers(Store& store, Millis now, std::size_t most);

}  // namespace headgate

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headgate {

struct UsageRow {
    std::string name;  // the consumer, a tab, and the service; no line break
    std::int64_t requests = 0;
    std::int64_t units = 0;

    bool operator==(const UsageRow&) const = default;
};

// Redis adds a batch once, however often and by whomever it is sent, provided that the batches of
// one sender are sent in order.
struct UsageBatch {
    std::string sender;
    std::int64_t number = 0;
    std::string date;
    std::vector<UsageRow> rows;

    bool operator==(const UsageBatch&) const = default;
};

// The text of a spool file; docs/storage.md has the format.
std::string format_spool(std::span<const UsageBatch> batches);

// Throws InvalidInput.
std::vector<UsageBatch> parse_spool(std::string_view text);

}  // namespace headgate

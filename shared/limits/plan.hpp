#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/text/units.hpp"

namespace headgate {

using Tokens = std::int64_t;

// These keep every product in the Lua scripts below 2^53, where doubles are exact.
inline constexpr Tokens max_rate = 1'000'000'000;
inline constexpr Tokens max_quota = 1'000'000'000'000;
inline constexpr Tokens max_cost = 1'000'000'000;

inline constexpr std::size_t max_limits_per_plan = 8;

// In place of a plan's name, this exempts a request.
inline constexpr std::string_view exempt_plan = "off";

// The numbers are those that the Lua scripts receive.
enum class LimitKind : std::uint8_t {
    rate = 0,         // a token bucket
    quota = 1,        // a window that starts at the key's first request
    daily_quota = 2,  // a day of the UTC calendar
    monthly_quota = 3,
    concurrency = 4,  // requests in progress at once
    credits = 5,      // a consumer's prepaid balance; the amount is the highest that it can be
};

struct Limit {
    LimitKind kind = LimitKind::rate;
    Tokens amount = 0;           // added each period, or allowed in each window
    Tokens capacity = 0;         // the burst of a rate; otherwise the amount
    Millis period = 0;           // zero for a month, whose length varies, and for concurrency
    bool shadow = false;         // it counts, and refuses nothing
    std::uint8_t first_day = 0;  // of a month that starts on a consumer's billing day

    auto operator<=>(const Limit&) const = default;
};

// For comparing limits. A month counts as 30 days.
inline Millis usual_period(const Limit& limit) {
    return limit.kind == LimitKind::monthly_quota ? 30 * day_ms : limit.period;
}

// Kinds that follow the same rules, in one type of the limiter and one script. The letter is a
// part of their counters' names.
enum class LimitFamily : char { rate = 'r', quota = 'q', concurrency = 's', credits = 'b' };

inline LimitFamily family_of(const Limit& limit) {
    switch (limit.kind) {
        case LimitKind::rate: return LimitFamily::rate;
        case LimitKind::concurrency: return LimitFamily::concurrency;
        case LimitKind::credits: return LimitFamily::credits;
        default: return LimitFamily::quota;
    }
}

inline constexpr Limit credits_limit{LimitKind::credits, max_quota, max_quota, 0};

// Where a request's cost is found. Unless it is fixed, it is a reserve until the reply is there.
enum class CostSource : std::uint8_t { fixed, header, usage };

// "header" or "usage"; empty for a fixed cost.
std::string_view name_of(CostSource source);

// Throws InvalidInput.
CostSource parse_cost_source(std::string_view name);

// A limit as a user wrote it, in nginx.conf or in headgate.yaml.
struct LimitText {
    std::optional<std::string> rate;
    std::optional<std::string> burst;
    std::optional<std::string> quota;
    std::optional<std::string> window;
    std::optional<std::string> concurrency = std::nullopt;
    bool shadow = false;
    bool credits = false;
};

// Takes "10r/s" and "10/s" alike. Throws InvalidInput.
Limit parse_limit(const LimitText& text);

// As `headgate_plan` takes it: "rate=50r/s burst=100", "quota=100 window=1h", "concurrency=4".
std::string format_limit(const Limit& limit);

// What sets a limit apart within its plan and names its counter: "r1s", "q1h", "qmonth". It leaves
// the amount out, so that a changed amount keeps what was used.
std::string counter_name(const Limit& limit);

// Whether they have the same kind and window, and so the same counter.
inline bool share_a_counter(const Limit& a, const Limit& b) {
    return a.kind == b.kind && a.period == b.period;
}

struct Plan {
    std::string name;
    std::vector<Limit> limits;
    bool from_fleet = false;  // it gives way to a plan of the same name in this node's nginx.conf

    // Throws InvalidInput if the plan is full, or has a limit with the same counter.
    void add(const Limit& limit);

    // The highest cost that can ever pass.
    [[nodiscard]] Tokens highest_cost() const;

    // Whether any of its limits is no shadow.
    [[nodiscard]] bool is_enforced() const;

    auto operator<=>(const Plan&) const = default;
};

// 1 to 64 letters, digits, '_', '-' and '.', and not "off". Throws InvalidInput.
void check_plan_name(std::string_view name);

}  // namespace headgate

#include "control_plane/billing/thresholds.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "control_plane/text/calendar.hpp"

namespace headgate::billing {
namespace {

constexpr Tokens warning_percent = 80;
constexpr Millis low_credits_remembered = 400 * day_ms;

Tokens warning_at(Tokens whole) {
    return ((whole * warning_percent) + 99) / 100;
}

Notice make_notice(std::string_view type, const Consumer& consumer, const Allowance& allowance,
                   Json data, Millis remember_for, Millis now) {
    const std::string id =
        "evt_" + short_digest(fmt::format("{} {} {} {}", type, allowance.window,
                                          format_limit(allowance.limit), consumer.name));
    data.update({{"consumer", consumer.name},
                 {"plan", consumer.terms.plan},
                 {"billingId", consumer.billing_id.empty() ? Json() : Json(consumer.billing_id)}});
    return {
        id, remember_for,
        json_text({{"id", id}, {"type", type}, {"timestamp", format_time(now)}, {"data", data}})};
}

// Returns the units to the next threshold.
Tokens check_quota(const Consumer& consumer, const Allowance& quota, Tokens lowest_cost, Millis now,
                   std::vector<Notice>& notices) {
    const Tokens whole = quota.limit.capacity;
    const Tokens used_up_at = std::max<Tokens>(whole - lowest_cost + 1, 1);
    for (const auto& [type, percent, threshold] :
         {std::tuple("quota.warning", warning_percent, std::min(warning_at(whole), used_up_at)),
          std::tuple("quota.exhausted", Tokens{100}, used_up_at)}) {
        if (quota.used < threshold) {
            return threshold - quota.used - quota.unsettled;
        }
        notices.push_back(make_notice(type, consumer, quota,
                                      {{"percent", percent},
                                       {"limit", format_limit(quota.limit)},
                                       {"capacity", whole},
                                       {"used", quota.used},
                                       {"resetsAt", format_time(now + quota.whole_in)}},
                                      quota.whole_in + minute_ms, now));
    }
    return 1;  // any more usage is of a new window
}

Tokens check_credits(const Consumer& consumer, const Allowance& credits, Tokens lowest_cost,
                     Millis now, std::vector<Notice>& notices) {
    const auto low_at = [&](Tokens topped_up_to) {
        return std::min(warning_at(topped_up_to), topped_up_to - lowest_cost + 1);
    };
    const Tokens topped_up_to = credits.used + credits.remaining;
    if (credits.used < low_at(topped_up_to)) {
        return low_at(topped_up_to) - credits.used - credits.unsettled;
    }
    if (credits.used > 0) {
        notices.push_back(
            make_notice("credits.low", consumer, credits,
                        {{"balance", credits.remaining}, {"toppedUpTo", topped_up_to}},
                        low_credits_remembered, now));
    }
    // The next top-up starts from at least this balance.
    return std::max<Tokens>(low_at(credits.remaining - credits.unsettled), 1);
}

}  // namespace

bool is_watched(const Limit& limit) {
    const LimitFamily family = family_of(limit);
    return !limit.shadow && (family == LimitFamily::quota || family == LimitFamily::credits);
}

void check_thresholds(const Consumer& consumer, const Allowance& allowance, Tokens lowest_cost,
                      Millis now, Findings& findings) {
    const auto check = allowance.limit.kind == LimitKind::credits ? check_credits : check_quota;
    findings.headroom =
        std::min(findings.headroom, check(consumer, allowance, lowest_cost, now, findings.notices));
}

}  // namespace headgate::billing

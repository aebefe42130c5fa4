#include "control_plane/console/stored_problems.hpp"

#include <nlohmann/json.hpp>

#include "control_plane/backup/restore.hpp"
#include "control_plane/billing/outbox.hpp"
#include "control_plane/billing/stripe_export.hpp"
#include "control_plane/text/calendar.hpp"

namespace headgate {
namespace {

// An event that waits is tried at least once an hour.
constexpr Millis webhook_failure_counts_for = hour_ms + minute_ms;

void add_stripe_problems(std::vector<std::string>& problems, const Json& status) {
    if (const Json& cause = status.at("problem"); cause.is_string()) {
        problems.push_back("Usage does not reach Stripe: " + cause.get<std::string>());
    }
    if (const Json& refused = status.at("refused"); !refused.empty()) {
        problems.push_back(fmt::format(
            R"(Usage is refused for Stripe, and `headgate billing` lists it. For "{}": {})",
            refused[0].at("consumer").get<std::string>(),
            refused[0].at("cause").get<std::string>()));
    }
}

void add_webhook_problem(std::vector<std::string>& problems, const Json& status, Millis now) {
    if (status.at("pendingEvents") == 0 || status.at("lastFailure").is_null()) {
        return;
    }
    const auto failure = status.at("lastFailure").get<std::string>();  // a time, and the cause
    const std::size_t space = failure.find(' ');
    if (now - parse_time(failure.substr(0, space)) < webhook_failure_counts_for) {
        problems.push_back(fmt::format("Events wait for the webhook at {}: {}",
                                       status.at("endpoint").get<std::string>(),
                                       failure.substr(space + 1)));
    }
}

}  // namespace

std::vector<std::string> stored_problems(Store& store, const BillingSettings& settings,
                                         Millis now) {
    std::vector<std::string> problems;
    if (backup::is_restore_unfinished(store)) {
        problems.emplace_back(
            "A restore has not finished. If it was interrupted, run it again: until then no backup "
            "is made, and nothing goes to Stripe");
    } else if (settings.stripe) {
        add_stripe_problems(problems, billing::stripe_status(store));
    }
    for (const WebhookSettings& webhook : settings.webhooks) {
        add_webhook_problem(problems, billing::webhook_status(store, webhook), now);
    }
    for (std::string& sentence : problems) {
        sentence += sentence.ends_with('.') ? "" : ".";
    }
    return problems;
}

}  // namespace headgate

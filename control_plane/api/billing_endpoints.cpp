#include "control_plane/api/billing_endpoints.hpp"

#include <nlohmann/json.hpp>

#include "control_plane/api/store_jobs.hpp"
#include "control_plane/consumers/api_key.hpp"
#include "control_plane/system/log.hpp"

namespace headgate {
namespace {

Response get_billing(Job& job) {
    const BillingSettings& settings = job.settings->billing;
    Json webhooks = Json::array();
    for (const WebhookSettings& webhook : settings.webhooks) {
        webhooks.push_back(billing::webhook_status(job.store, webhook));
    }
    return json_response(200,
                         {{"stripe", settings.stripe ? billing::stripe_status(job.store) : Json()},
                          {"webhooks", std::move(webhooks)}});
}

Response post_remedy(billing::Remedy remedy, Job& job) {
    const Json json = parse_json(job.request.body);
    const Field body(json);
    body.allow_only({"consumer"});
    const std::string consumer = body["consumer"].parsed(parse_consumer_name);
    const std::size_t events = billing::remedy_refusals(job.store, consumer, remedy, job.now);
    if (events == 0) {
        throw Declined(Declined::Why::not_found,
                       fmt::format("no usage of \"{}\" is refused", consumer));
    }
    logging::info("consumer \"{}\": its refused usage is {}", consumer,
                  remedy == billing::Remedy::resend ? "sent again" : "dismissed");
    return json_response(200, {{"events", events}});
}

}  // namespace

void add_billing_endpoints(AdminApi& api, const Node& node) {
    add_job(api, node, "GET", "/internal/billing", get_billing);
    add_job(api, node, "POST", "/internal/billing/resend",
            std::bind_front(post_remedy, billing::Remedy::resend));
    add_job(api, node, "POST", "/internal/billing/dismiss",
            std::bind_front(post_remedy, billing::Remedy::dismiss));
}

std::vector<Metric> billing_metrics(const billing::Billing::Figures& figures) {
    const auto value = [](auto count) { return static_cast<double>(count); };
    using enum Metric::Kind;
    return {
        {gauge,
         "gateway_billing_pending_units",
         "Units of the whole fleet that wait to go to Stripe.",
         {{value(figures.pending_units)}}},
        {gauge,
         "gateway_billing_pending_seconds",
         "How long the oldest of them has waited.",
         {{value(figures.pending_for) / second_ms}}},
        {gauge,
         "gateway_billing_refused_units",
         "Units of the whole fleet that Stripe has refused, or may have already.",
         {{value(figures.refused_units)}}},
        {gauge,
         "gateway_billing_failing",
         "1 while Stripe or Redis holds the export up.",
         {{value(figures.export_failing)}}},
        {gauge,
         "gateway_webhook_pending_events",
         "Deliveries of the whole fleet that wait for a webhook.",
         {{value(figures.pending_events)}}},
        {counter,
         "gateway_webhook_dropped_total",
         "Deliveries that this node gave up, or found no room for.",
         {{value(figures.dropped_events)}}},
    };
}

}  // namespace headgate

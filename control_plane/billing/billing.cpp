#include "control_plane/billing/billing.hpp"

#include "control_plane/system/secrets.hpp"
#include "control_plane/text/calendar.hpp"

namespace headgate::billing {

Billing::Billing(Loop& loop, redis::Client& redis, std::function<AllowanceWatch::View()> view)
    : loop_(loop), redis_(redis), view_(std::move(view)), id_(random_hex(sizeof(std::uint64_t))) {}

void Billing::follow(const Settings& settings) {
    const Path& ca_file = settings.proxy.ca_file;
    if (in_force_ == std::pair(settings.billing, ca_file)) {
        return;
    }
    stop();
    in_force_.emplace(settings.billing, ca_file);
    const RedisNames names(settings.redis.prefix);
    const auto steps_of = [this, names](const auto& part) {
        return [this, names, part]() -> Recurring::Step {
            return
                [part, store = Store(loop_, redis_, names)]() mutable { return part->step(store); };
        };
    };
    if (settings.billing.stripe) {
        export_ = std::make_shared<StripeExport>(names, id_, *settings.billing.stripe, ca_file);
        jobs_.emplace_back(loop_, "export usage to Stripe", steps_of(export_));
    }
    for (const WebhookSettings& webhook : settings.billing.webhooks) {
        senders_.push_back(std::make_shared<WebhookSender>(webhook, ca_file));
        jobs_.emplace_back(loop_, "send events to a webhook", steps_of(senders_.back()));
    }
    if (!senders_.empty()) {
        watch_ = std::make_shared<AllowanceWatch>(names, id_);
        jobs_.emplace_back(loop_, "watch quotas and credits", [this, names]() -> Recurring::Step {
            return [watch = watch_, store = Store(loop_, redis_, names), view = view_()]() mutable {
                return watch->step(store, view);
            };
        });
    }
}

void Billing::stop() {
    jobs_.clear();
    export_.reset();
    watch_.reset();
    senders_.clear();
    in_force_.reset();
}

Billing::Figures Billing::figures() const {
    Figures all;
    if (export_) {
        const StripeExport::Figures& figures = export_->figures();
        const Millis since = figures.pending_since;
        all = {figures.pending_units, figures.refused_units,
               since == 0 ? 0 : std::max<Millis>(wall_clock() - since, 0), figures.failing};
    }
    all.dropped_events = watch_ ? watch_->dropped() : 0;
    for (const auto& sender : senders_) {
        all.pending_events += sender->pending();
        all.dropped_events += sender->dropped();
    }
    return all;
}

}  // namespace headgate::billing

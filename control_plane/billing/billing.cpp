#include "control_plane/billing/billing.hpp"

#include "control_plane/system/secrets.hpp"
#include "control_plane/text/calendar.hpp"

namespace headgate::billing {

Billing::Billing(Loop& loop, redis::Client& redis)
    : loop_(loop), redis_(redis), id_(random_hex(sizeof(std::uint64_t))) {}

void Billing::follow(const Settings& settings) {
    const Path& ca_file = settings.proxy.ca_file;
    if (in_force_ == std::pair(settings.billing, ca_file)) {
        return;
    }
    stop();
    in_force_.emplace(settings.billing, ca_file);
    const RedisNames names(settings.redis.prefix);
    const auto steps_of = [this, names](auto part) {
        return [this, names, part]() -> Recurring::Step {
            return
                [part, store = Store(loop_, redis_, names)]() mutable { return part->step(store); };
        };
    };
    if (settings.billing.stripe) {
        export_ = std::make_shared<StripeExport>(names, id_, *settings.billing.stripe, ca_file);
        jobs_.emplace_back(loop_, "export usage to Stripe", steps_of(export_));
    }
}

void Billing::stop() {
    jobs_.clear();
    export_.reset();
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
    return all;
}

}  // namespace headgate::billing

#include "ngx_module/limiter/limiter.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "ngx_module/limiter/alone.hpp"
#include "shared/limits/notice.hpp"

namespace headgate {

Limiter::Limiter(Zone& zone, LimiterSettings settings, Host& host, WorkerId worker, Now now)
    : zone_(zone),
      settings_(std::move(settings)),
      host_(host),
      admission_(zone, settings_, worker),
      syncer_(zone, settings_, host) {
    Zone::Access(zone, now).add_worker(worker);
}

Counter Limiter::counter_for(std::string_view plan, const Limit& limit) const {
    const std::string suffix = counter_suffix(plan, limit);
    // A meter that is the truth outlives a change of amount. A lease must not: it was cut to the
    // old one.
    const std::string identity =
        settings_.redis ? fmt::format("{} {} {}", suffix, format_limit(limit), settings_.store)
                        : suffix;
    return {std::string(plan), limit,
            share_of(limit, settings_.outage ? settings_.outage->nodes : 1), suffix,
            zone_.fingerprint(identity)};
}

void Limiter::park(Waiter& waiter, std::span<Charge> charges, Millis arrival, Now now) {
    waiter.charges_ = charges;
    waiter.arrival_ = arrival;
    const auto earlier = std::find_if(waiters_.rbegin(), waiters_.rend(), [&](const Waiter* other) {
        return other->arrival_ <= arrival;
    });
    waiter.place_ = waiters_.insert(earlier.base(), &waiter);
    wake_when_due(now);
}

void Limiter::cancel(Waiter& waiter) {
    if (waiter.place_) {
        waiters_.erase(*std::exchange(waiter.place_, std::nullopt));
    }
}

void Limiter::release(std::span<const Charge> charges, Now now) {
    for (const Charge& charge : charges) {
        if (charge.holds_slot) {
            admission_.release(charge, now);
        }
    }
}

void Limiter::on_reply(const Flight& flight, const std::optional<SyncReply>& reply, Now now) {
    syncer_.on_reply(flight, reply, now);
    retry_at_ = now.monotonic;
    wake_when_due(now);
}

void Limiter::on_notice(std::string_view message, Now now) {
    if (message.starts_with(static_cast<char>(Notice::recall))) {
        for (auto ids = message.substr(1); ids.size() >= HolderId::encoded_size;
             ids.remove_prefix(HolderId::encoded_size)) {
            syncer_.on_recall(decode_holder(ids), now);
        }
    } else if (message.starts_with(static_cast<char>(Notice::reset))) {
        syncer_.on_reset(message.substr(1), now);
    }
    wake_when_due(now);
}

void Limiter::run(Now now) {
    // A worker that was kept from running, as under a CPU quota, must not blame Redis for it.
    constexpr Millis noticeable_stall = 10;
    if (now.monotonic - std::exchange(run_due_, std::nullopt).value_or(now.monotonic) >
        noticeable_stall) {
        excused_until_ = now.monotonic + (settings_.timeout / 2);
    }
    retry_waiters(now);
    if (const auto retry = syncer_.run(now)) {
        retry_at_ = std::min(retry_at_.value_or(*retry), *retry);
    }
    wake_when_due(now);
}

void Limiter::retire(Now now) {
    syncer_.retire(now.monotonic);
    wake_when_due(now);
}

Decision Limiter::consult_redis(Decision decision, std::span<Charge> charges, Millis arrival,
                                Now now, bool last_chance) {
    while (decision.verdict == Verdict::waiting) {
        bool stranded = false;
        for (Charge& charge : charges) {
            if (charge.supply == Supply::unknown && !charge.stranded) {
                charge.stranded =
                    last_chance || !syncer_.serve(charge, admission_.entry_key(charge));
                stranded |= charge.stranded;
            }
        }
        if (!stranded) {
            return decision;
        }
        decision = admission_.decide(charges, arrival, now);
    }
    if (decision.verdict != Verdict::allowed) {
        return decision;
    }
    for (const Charge& charge : charges) {
        if (charge.renew) {
            syncer_.renew(charge, admission_.entry_key(charge));
        } else if (charge.from_share && !charge.holds_slot) {
            syncer_.note_overdraft(charge, admission_.entry_key(charge), now.monotonic);
        }
    }
    return decision;
}

Millis Limiter::deadline_of(const Waiter& waiter) const {
    return std::max(waiter.arrival_ + settings_.timeout, excused_until_);
}

// After a reply, every waiter is tried again, in order; otherwise only those whose time is up.
void Limiter::retry_waiters(Now now) {
    const bool everyone = retry_at_ && *retry_at_ <= now.monotonic;
    if (everyone) {
        retry_at_.reset();
        syncer_.forget_needs();
    }
    for (auto next = waiters_.begin(); next != waiters_.end();) {
        Waiter& waiter = **next++;
        const bool time_is_up = now.monotonic >= deadline_of(waiter);
        if (!everyone && !time_is_up) {
            return;
        }
        const Decision decision =
            consult_redis(admission_.decide(waiter.charges_, waiter.arrival_, now), waiter.charges_,
                          waiter.arrival_, now, time_is_up);
        if (decision.verdict != Verdict::waiting) {
            cancel(waiter);
            waiter.on_decided(decision);
        }
    }
}

void Limiter::wake_when_due(Now now) {
    auto due = syncer_.has_errands() ? now.monotonic : syncer_.next_due();
    if (!waiters_.empty()) {
        const Millis deadline = deadline_of(*waiters_.front());
        due = std::min({due.value_or(deadline), retry_at_.value_or(deadline), deadline});
    }
    if (due) {
        run_due_ = std::min(run_due_.value_or(*due), *due);
        host_.wake_by(*due);
    }
}

}  // namespace headgate

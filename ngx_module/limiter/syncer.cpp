#include "ngx_module/limiter/syncer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ngx_module/limiter/admission.hpp"
#include "ngx_module/limiter/packed_limit.hpp"
#include "shared/callers/former_quota.hpp"

namespace headgate {
namespace {

// As long as lua/limits/quota.lua waits for the hand-back of a brief lease.
constexpr Millis longest_hand_back = minute_ms;

// With one shard down, answers from the others do not end the outage; this long without trouble
// does.
constexpr Millis outage_afterglow = 5 * second_ms;

// A flood of new callers waits in the worker, and not in Redis ahead of the known ones' syncs.
constexpr std::size_t most_first_syncs = 256;

// Redis cuts no slice for a while after a caller was busy. By the tries that are left, how long a
// node whose caller has gone quiet waits before it asks for a standing lease, in lives of a lease.
constexpr std::array<Millis, 4> lives_before_try{1, 6, 2, 1};
constexpr int all_tries = lives_before_try.size() - 1;

// Large bursts of work leave the zone's lock to other workers in between.
constexpr std::size_t entries_under_one_lock = 64;

// Redis holds a node's reservations this long after it last heard of them.
Millis reservation_life(Millis lease_life) {
    return std::max(10 * second_ms, lease_life * 5 / 2);
}

std::uint64_t job_key(const Fingerprint& key) {
    return key.tag | 1U;
}

CounterId counter_id_of(const Charge& charge) {
    return counter_id(charge.caller, charge.counter->labels[static_cast<int>(charge.scope)]);
}

// A caller that is seen once leaves nothing in Redis, and callers that anyone can make up leave
// half of the zone to consumers.
bool may_stand(const Entry& entry, const Zone::Access& zone) {
    if (entry.state.pinned) {
        return true;
    }
    const bool is_welcome =
        entry.state.of_consumer ||
        (entry.lease.sequence > 0 && zone.header.sweep.pinned < zone.table.capacity() / 2);
    return is_welcome && zone.table.may_pin(entry, zone.now);
}

bool was_seen_once(const Entry& entry, Tokens unit) {
    return entry.lease.sequence == 1 && !entry.state.of_consumer &&
           entry.lease.demand <= static_cast<float>(unit);
}

SyncOffer offer_for(const Entry& entry, const Zone::Access& zone) {
    const bool stopping = zone.header.is_stopping();
    // Reservations cannot be held in a slice. Only a rate has the mark before it has a limit.
    const bool needs_tokens =
        entry.state.reserves &&
        (entry.lease.limit == PackedLimit{} || limit_of(entry.lease).kind == LimitKind::rate);
    return {!stopping && !needs_tokens && may_stand(entry, zone)
                ? zone.header.term.current(zone.now)
                : 0,
            zone.header.fleet.nodes, stopping};
}

// Whether Redis knows all but that the reservations are still held.
bool only_holds_reservations(const Entry& entry, std::optional<std::uint32_t> spent_when_reserved) {
    return entry.phase == SyncPhase::idle && !entry.state.recalled && entry.lease.tokens <= 0 &&
           spent_when_reserved == entry.lease.spent_total;
}

bool has_refund_to_report(const Entry& entry) {
    return family_of(limit_of(entry.lease)) == LimitFamily::quota && Quota::has_news(entry, false);
}

void end_outage(const Flight& flight, const Zone::Access& zone) {
    const Entry* share = zone.find(Admission::share_bucket(flight.entry_key));
    if (share != nullptr) {
        zone.table.erase(*share);
    }
    if (share != nullptr || flight.request.overdraft > 0 ||
        zone.now - zone.header.outage_last_seen > outage_afterglow) {
        zone.header.outage_began = 0;
    }
}

}  // namespace

Syncer::Syncer(Zone& zone, const LimiterSettings& settings, redis::Client& redis, Host& host,
               std::function<void()> after_replies)
    : zone_(zone),
      settings_(settings),
      host_(host),
      sender_(
          redis, settings, host,
          [this](const Flight& flight, const SyncReply* reply) { on_reply(flight, reply); },
          std::move(after_replies)) {}

bool Syncer::serve(const Charge& charge) {
    Job& job = job_for(charge);
    if (!sender_.can_reach(charge.counter->limit, job.counter)) {
        drop_if_done(job);
        return false;
    }
    queue(job, {charge.counter->limit, Purpose::serve, 0, charge.cost}).need += charge.cost;
    return true;
}

void Syncer::follow_up(const Charge& charge, Now now) {
    Job& job = job_for(charge);
    if (!charge.from_share) {
        queue(job, {charge.counter->limit, Purpose::renew, 0, charge.cost});
        return;
    }
    const Zone::Access zone(zone_, now);
    if (Entry* entry = zone.find(charge.key)) {
        entry->lease.counter = job.counter;
        adopt(*entry, zone);
    }
    drop_if_done(job);
}

void Syncer::report(const Charge& charge, Now now) {
    const Zone::Access zone(zone_, now);
    Entry* entry = zone.find(charge.key);
    if (entry == nullptr) {
        return;
    }
    if (entry->lease.counter == CounterId{}) {
        entry->lease.counter = counter_id_of(charge);
    }
    Timer timer = timer_for(*entry, zone);
    timer.hurries = true;
    schedule(timer, zone.now);
}

void Syncer::on_notice(Notice notice, const Addressee& addressee, Now now) {
    const HolderId& holder = addressee.holder;
    const Zone::Access zone(zone_, now);
    Entry* entry = zone.find({holder.tag, std::uint64_t{holder.place} << 32U});
    // The reply to a later sync says all that the notice does.
    if (entry == nullptr || !is_latest(*entry, holder, addressee.sequence)) {
        return;
    }
    if (notice == Notice::report) {
        ask(*entry, Purpose::renew, zone);
        return;
    }
    if (notice != Notice::recall) {
        entry->lease.unleased = as_lease_tokens(most_lease_tokens);
    }
    if (notice == Notice::more) {
        return;
    }
    entry->state.recalled = true;
    if (entry->phase != SyncPhase::in_flight) {
        adopt(*entry, zone);
    }
}

void Syncer::ask(const Entry& entry, Purpose purpose, const Zone::Access& zone) {
    queue(job_for(entry, zone), {limit_of(entry.lease), purpose});
}

bool Syncer::adopt_if_unsettled(const Entry& entry, const Zone::Access& zone) {
    if (entry.lease.limit == PackedLimit{}) {
        return false;
    }
    Timer timer = timer_for(entry, zone);
    // Redis has long since written off the spends of an older lease.
    timer.was_slight = zone.now - asked_at(entry, zone.now) > settings_.lease_life();
    const bool is_unsettled = purpose_for(entry, timer, zone).has_value();
    if (is_unsettled) {
        schedule(timer, zone.now);
    }
    return is_unsettled;
}

void Syncer::adopt(const Entry& entry, const Zone::Access& zone) {
    schedule(timer_for(entry, zone), zone.now);
}

void Syncer::on_reconnection(Millis now) {
    for (Timer& timer : timers_) {
        timer.due = timer.has_overdraft ? std::min(timer.due, now) : timer.due;
    }
    std::ranges::make_heap(timers_, std::greater{});
}

void Syncer::retire(Millis now) {
    is_retiring_ = true;
    for (Timer& timer : timers_) {
        timer.due = now;
    }
}

std::optional<Millis> Syncer::run(Now now) {
    const auto is_due = [&] { return !timers_.empty() && timers_.front().due <= now.monotonic; };
    while (is_due()) {
        const Zone::Access zone(zone_, now);
        for (std::size_t count = 0; count < entries_under_one_lock && is_due(); ++count) {
            std::ranges::pop_heap(timers_, std::greater{});
            const Timer timer = timers_.back();
            timers_.pop_back();
            overdrafts_ -= timer.has_overdraft ? 1U : 0U;
            tend(timer, zone);
        }
    }

    std::optional<Millis> retry;
    std::string ended_terms;
    for (std::size_t next = 0; next < queue_.size();) {
        const Zone::Access zone(zone_, now);
        ended_terms =
            encode(zone.header.fleet.ended_terms(), zone.now + zone.header.fleet.clock_offset);
        for (const auto end = std::min(next + entries_under_one_lock, queue_.size()); next < end;) {
            Job& job = *queue_[next++];
            const SyncTask task = *std::exchange(job.task, std::nullopt);
            if (const auto again = start(job, task, zone);
                again && task.purpose == Purpose::serve) {
                retry = std::min(retry.value_or(*again), *again);
            }
            drop_if_done(job);
        }
    }
    queue_.clear();
    if (!departures_.empty()) {
        sender_.send(std::exchange(departures_, {}), ended_terms);
    }
    return retry;
}

void Syncer::forget_needs() {
    for (Job* job : queue_) {
        job->task->need = 0;
    }
}

std::optional<Millis> Syncer::next_due() const {
    return timers_.empty() ? std::nullopt : std::optional(timers_.front().due);
}

Syncer::Job& Syncer::job_for(const Charge& charge) {
    const auto [place, is_new] = jobs_.try_emplace(job_key(charge.key));
    Job& job = place->second;
    const Counter& counter = *charge.counter;
    if (is_new) {
        job.key = charge.key;
        job.counter = counter_id_of(charge);
    }
    if (job.former_quota.empty() && family_of(counter.limit) == LimitFamily::quota) {
        job.former_quota = former_quota_key(*settings_.redis, charge.caller, counter.suffix);
    }
    job.of_consumer = is_customer(charge.caller.kind);
    job.stand_tries = all_tries;
    return job;
}

Syncer::Job& Syncer::job_for(const Entry& entry, const Zone::Access& zone) {
    const Fingerprint key = zone.table.key_of(entry);
    Job& job = jobs_[job_key(key)];
    job.key = key;
    job.counter = entry.lease.counter;
    return job;
}

SyncTask& Syncer::queue(Job& job, const SyncTask& task) {
    job.is_owed |= task.purpose != Purpose::serve;
    if (!job.task) {
        queue_.push_back(&job);
        return job.task.emplace(task);
    }
    SyncTask& merged = *job.task;
    // A request knows the limit in force, and the cost that its caller pays.
    if (task.purpose > merged.purpose) {
        merged = {task.limit, task.purpose, merged.need, task.unit};
    } else if (task.purpose == merged.purpose) {
        merged.limit = task.limit;
        merged.unit = std::min(merged.unit, task.unit);
    }
    return merged;
}

void Syncer::drop_if_done(const Job& job) {
    if (!job.task && job.in_flight == 0) {
        jobs_.erase(job_key(job.key));
    }
}

Syncer::Timer Syncer::timer_for(const Entry& entry, const Zone::Access& zone) {
    return {.due = 0,
            .key = zone.table.key_of(entry),
            .unit = 1,
            .incarnation = entry.lease.incarnation,
            .sequence = entry.lease.sequence,
            .stand_tries = static_cast<std::uint8_t>(entry.state.recalled ? all_tries : 0),
            .was_slight = false,
            .has_overdraft = entry.lease.overdraft > 0};
}

void Syncer::schedule(Timer timer, Millis due) {
    timer.due = due;
    overdrafts_ += timer.has_overdraft ? 1U : 0U;
    timers_.push_back(timer);
    std::ranges::push_heap(timers_, std::greater{});
}

// What an entry that no request is asking about needs from Redis, if anything.
std::optional<Purpose> Syncer::purpose_for(const Entry& entry, const Timer& timer,
                                           const Zone::Access& zone) const {
    const Lease& lease = entry.lease;
    const Limit limit = limit_of(lease);
    const bool stands = entry.state.tenure != Tenure::brief;
    const bool in_use = slots_in_use_under(lease) > 0;
    const bool is_in_doubt = entry.phase == SyncPhase::failed ||
                             entry.phase == SyncPhase::in_flight || lease.overdraft > 0 ||
                             entry.state.pinned != stands;
    if (entry.state.recalled || (stands && zone.header.is_stopping())) {
        return Purpose::hand_back;
    }
    if (stands) {
        const Term& term = zone.header.term;
        const bool may_be_freed =
            in_use && asked_at(entry, zone.now) < term.trusted_from && term.current(zone.now) != 0;
        return is_in_doubt || may_be_freed ? std::optional(Purpose::renew) : std::nullopt;
    }
    if (in_use) {
        return Purpose::renew;
    }
    const bool wants_to_stand =
        timer.stand_tries > 0 && !entry.refusing && !was_seen_once(entry, timer.unit) &&
        offer_for(entry, zone).term != 0 && with_kind(limit, [&](auto kind) {
            return kind.can_stand(limit, timer.unit, zone.header.fleet.nodes);
        });
    if (wants_to_stand) {
        return Purpose::stand;
    }
    const bool has_news =
        with_kind(limit, [&](auto kind) { return kind.has_news(entry, timer.was_slight); });
    return is_in_doubt || has_news || lease.tokens > 0 || entry.state.reserves
               ? std::optional(Purpose::hand_back)
               : std::nullopt;
}

void Syncer::tend(Timer timer, const Zone::Access& zone) {
    const Entry* entry = zone.find(timer.key);
    if (entry == nullptr || !is_latest(*entry, {0, 0, timer.incarnation}, timer.sequence)) {
        return;
    }
    const Lease& lease = entry->lease;
    const Millis life = settings_.lease_life();
    const Millis age = zone.now - asked_at(*entry, zone.now);
    const bool stopping = zone.header.is_stopping();
    timer.has_overdraft = lease.overdraft > 0;
    if (entry->phase == SyncPhase::in_flight && age < life / 2) {
        schedule(timer, zone.now + (stopping ? 1 : life / 8));
        return;
    }
    const auto purpose = purpose_for(*entry, timer, zone);
    if (!purpose) {
        return;
    }
    if (const Millis wait = (reservation_life(life) * 2 / 5) - age;
        wait > 0 && only_holds_reservations(*entry, timer.spent_when_reserved)) {
        schedule(timer, zone.now + (stopping ? life / 8 : wait));
        return;
    }
    const bool is_urgent = timer.hurries || *purpose == Purpose::renew || entry->state.recalled ||
                           timer.has_overdraft || is_retiring_;
    if (!is_urgent && lease.tokens > 0 && is_usable(*entry, zone)) {
        schedule(timer, zone.now + lease.expires.ahead_of(zone.now));
        return;
    }

    const Limit limit = limit_of(lease);
    if (sender_.can_reach(limit, lease.counter) &&
        (!stopping || entry->phase != SyncPhase::failed)) {
        Job& job = job_for(*entry, zone);
        job.stand_tries = was_seen_once(*entry, timer.unit)
                              ? 0
                              : timer.stand_tries - (*purpose == Purpose::stand ? 1 : 0);
        queue(job, {limit, *purpose, 0, timer.unit});
        return;
    }
    const bool still_matters = timer.has_overdraft || slots_in_use_under(lease) > 0 ||
                               entry->state.reserves ||
                               age < (entry->state.pinned ? standing_life : longest_hand_back);
    if (still_matters && !stopping) {
        schedule(timer, zone.now + std::clamp(age / 16, life / 4, life));
    }
}

// Sends the task if it can. Otherwise returns when to try again, unless a reply is on its way.
std::optional<Millis> Syncer::start(Job& job, const SyncTask& task, const Zone::Access& zone) {
    Entry* entry = zone.find(job.key);
    if (entry == nullptr) {
        return zone.now + 1;
    }
    // Another worker's reply may have brought tokens since the need was stated.
    const bool is_served =
        task.purpose == Purpose::serve &&
        (task.need == 0 || lease_supply(*entry, task.limit, pack(task.limit), task.need, zone.now,
                                        zone) == Supply::enough);
    const Millis blocked = sync_blocked_for(*entry, settings_, zone.now);
    if (is_served || blocked > 0) {
        if (std::exchange(job.is_owed, false) && entry->phase != SyncPhase::in_flight) {
            schedule(timer_for(*entry, zone), zone.now + std::max<Millis>(blocked, 1));
        }
        const bool has_reply_due = job.in_flight > 0 && entry->phase == SyncPhase::in_flight;
        return task.need == 0 || (has_reply_due && !is_served) ? std::nullopt
                                                               : std::optional(zone.now + blocked);
    }
    const bool is_first = entry->lease.sequence == 0 && !job.of_consumer;
    if (is_first && first_syncs_in_flight_ >= most_first_syncs) {
        // A waiting request asks again after the next reply. An overdraft has nobody to do so.
        if (std::exchange(job.is_owed, false)) {
            schedule(timer_for(*entry, zone), zone.now + (settings_.lease_life() / 8));
        }
        return std::nullopt;
    }
    first_syncs_in_flight_ += is_first ? 1U : 0U;
    ++job.in_flight;
    job.is_owed = false;
    entry->lease.counter = job.counter;
    entry->state.of_consumer |= job.of_consumer;
    departures_.push_back({job.key, job.counter,
                           begin_sync(*entry, task, offer_for(*entry, zone), settings_, zone),
                           std::exchange(job.former_quota, {}), job.stand_tries, is_first});
    return std::nullopt;
}

void Syncer::on_reply(const Flight& flight, const SyncReply* reply) {
    first_syncs_in_flight_ -= flight.is_first ? 1U : 0U;
    Job& job = jobs_.at(job_key(flight.entry_key));
    --job.in_flight;
    drop_if_done(job);

    const Zone::Access zone(zone_, host_.now());
    if (reply != nullptr && zone.header.outage_began != 0) {
        end_outage(flight, zone);
    }
    Entry* entry = zone.find(flight.entry_key);
    if (entry == nullptr || !is_latest(*entry, flight.request.holder, flight.request.sequence)) {
        return;
    }
    if (reply == nullptr) {
        fail_sync(*entry, zone.now);
    } else {
        const bool stood = entry->state.tenure != Tenure::brief;
        finish_sync(*entry, flight.request, *reply, reserved_in(*entry, flight.entry_key, zone),
                    zone.now);
        zone.header.sweep.pinned += reply->standing && !stood ? 1U : 0U;
    }
    watch_after_sync(*entry, flight, reply, zone);
}

void Syncer::watch_after_sync(const Entry& entry, const Flight& flight, const SyncReply* reply,
                              const Zone::Access& zone) {
    const Millis life = settings_.lease_life();
    const Millis sent_at = asked_at(entry, zone.now);
    Timer timer = timer_for(entry, zone);
    timer.unit = flight.request.unit;
    timer.was_slight = reply != nullptr && flight.request.spare == 0 && reply->free >= reply->held;
    const bool has_room = reply == nullptr || reply->free > 0;
    timer.stand_tries = static_cast<std::uint8_t>(entry.state.recalled ? all_tries
                                                  : has_room           ? flight.stand_tries
                                                                       : 0);

    if (reply != nullptr && flight.request.reserved > 0) {
        timer.spent_when_reserved = flight.request.spent_total;
    }
    // No recall goes to a node that holds nothing.
    timer.hurries = reply != nullptr && reply->held == 0 && has_refund_to_report(entry);

    if (entry.state.recalled || timer.hurries || zone.header.is_stopping()) {
        // Not before the next turn, so that the requests which waited for these tokens get them.
        schedule(timer, zone.now + (reply != nullptr ? 1 : life / 8));
    } else if (reply == nullptr || timer.has_overdraft) {
        schedule(timer, zone.now + (life / 8));
    } else if (entry.state.tenure != Tenure::brief) {
        return;
    } else if (flight.request.limit.kind == LimitKind::concurrency && reply->held > 0) {
        schedule(timer, sent_at + (life / 3));
    } else if (reply->held > 0 || entry.state.reserves) {
        schedule(timer, sent_at + life);
    } else if (timer.stand_tries > 0) {
        schedule(timer, sent_at + (life * lives_before_try.at(timer.stand_tries)));
    }
}

}  // namespace headgate

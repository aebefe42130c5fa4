#include "ngx_module/limiter/syncer.hpp"

#include <algorithm>
#include <utility>

#include "ngx_module/limiter/admission.hpp"

namespace headgate {
namespace {

// As long as lua/lease.lua waits for the hand-back of a quota's lease.
constexpr Millis longest_hand_back = minute_ms;

// With one shard down, answers from the others do not end the outage; this long without trouble
// does.
constexpr Millis outage_afterglow = 5 * second_ms;

}  // namespace

Syncer::Syncer(Zone& zone, const LimiterSettings& settings, Host& host)
    : zone_(zone), settings_(settings), host_(host) {}

bool Syncer::serve(const Charge& charge, const Fingerprint& entry_key) {
    Record& record = record_for(charge, entry_key);
    if (!host_.can_reach(record.name)) {
        if (record.due == 0 && !record.errand) {
            records_.erase(entry_key.tag);
        }
        return false;
    }
    errand_for(record, Purpose::serve, charge.cost).need += charge.cost;
    return true;
}

void Syncer::renew(const Charge& charge, const Fingerprint& entry_key) {
    errand_for(record_for(charge, entry_key), Purpose::renew, charge.cost);
}

void Syncer::note_overdraft(const Charge& charge, const Fingerprint& entry_key, Millis now) {
    Record& record = record_for(charge, entry_key);
    if (record.due == 0) {
        schedule(record, now + (settings_.lease_life() / 4));
    }
}

void Syncer::on_reply(const Flight& flight, const std::optional<SyncReply>& reply, Now now) {
    const auto found = records_.find(flight.entry_key.tag);
    if (found == records_.end() || found->second.last.sequence != flight.request.sequence ||
        found->second.last.holder != flight.request.holder) {
        return;
    }
    Record& record = found->second;
    record.in_flight = false;

    Zone::Access zone(zone_, now);
    Entry* entry = zone.find(flight.entry_key);
    if (entry != nullptr && is_latest(*entry, flight.request)) {
        if (reply) {
            finish_sync(*entry, flight.request, *reply, zone.now);
        } else {
            fail_sync(*entry, zone.now);
        }
    }
    if (reply && zone.header.outage_began != 0) {
        const Entry* share = zone.find(record.share_bucket);
        if (share != nullptr) {
            zone.table.erase(*share);
        }
        if (share != nullptr || flight.request.overdraft > 0 ||
            zone.now - zone.header.outage_last_seen > outage_afterglow) {
            zone.header.outage_began = 0;
        }
    }
    record.slight = reply && flight.request.spare == 0 && reply->free >= reply->held;
    record.recalled |= reply && reply->recalled;
    if (record.recalled || retiring_) {
        // Not before the next turn, so that the requests which waited for these tokens get them.
        schedule(record, zone.now + 1);
    }
}

void Syncer::on_recall(const HolderId& holder, Now now) {
    const auto found = records_.find(holder.tag);
    if (found != records_.end() && found->second.last.holder == holder) {
        found->second.recalled = true;
        schedule(found->second, now.monotonic);
    }
}

void Syncer::on_reset(std::string_view name_start, Now now) {
    for (const auto& [tag, record] : records_) {
        if (!record.name.starts_with(name_start) ||
            record.counter->limit.kind == LimitKind::concurrency) {
            continue;
        }
        Zone::Access zone(zone_, now);
        if (const Entry* entry = zone.find(record.entry_key)) {
            zone.table.erase(*entry);
        }
    }
}

void Syncer::retire(Millis now) {
    retiring_ = true;
    for (auto& [tag, record] : records_) {
        schedule(record, now);
    }
}

std::optional<Millis> Syncer::run(Now now) {
    while (!timers_.empty() && timers_.top().first <= now.monotonic) {
        const auto [due, tag] = timers_.top();
        timers_.pop();
        const auto found = records_.find(tag);
        if (found != records_.end() && found->second.due == due && !tend(found->second, now)) {
            records_.erase(found);
        }
    }

    std::optional<Millis> retry;
    for (const std::uint64_t tag : errands_) {
        Record& record = records_.at(tag);
        const Errand errand = *std::exchange(record.errand, std::nullopt);
        const auto blocked_until = start(record, errand, now);
        if (blocked_until && errand.purpose == Purpose::serve) {
            retry = std::min(retry.value_or(*blocked_until), *blocked_until);
        }
        if (record.due <= now.monotonic) {
            schedule(record, blocked_until.value_or(now.monotonic + settings_.timeout));
        }
    }
    errands_.clear();
    return retry;
}

void Syncer::forget_needs() {
    for (const std::uint64_t tag : errands_) {
        records_.at(tag).errand->need = 0;
    }
}

std::optional<Millis> Syncer::next_due() const {
    return records_.empty() || timers_.empty() ? std::nullopt : std::optional(timers_.top().first);
}

Syncer::Record& Syncer::record_for(const Charge& charge, const Fingerprint& entry_key) {
    Record& record = records_[entry_key.tag];
    if (record.counter == nullptr) {
        record.name = counters_of(*settings_.redis, charge.caller) + charge.counter->suffix;
        record.entry_key = entry_key;
        record.share_bucket = Admission::share_bucket(charge.key);
        record.counter = charge.counter;
    }
    return record;
}

Errand& Syncer::errand_for(Record& record, Purpose purpose, Tokens unit) {
    if (!record.errand) {
        errands_.push_back(record.entry_key.tag);
        record.errand = {purpose, 0, unit, retiring_};
    }
    Errand& errand = *record.errand;
    errand.purpose = std::max(errand.purpose, purpose);
    errand.unit = std::min(errand.unit, unit);
    return errand;
}

void Syncer::schedule(Record& record, Millis due) {
    record.due = due;
    timers_.emplace(due, record.entry_key.tag);
}

// Looks after a record whose time has come. Returns whether it is still needed.
bool Syncer::tend(Record& record, Now now) {
    const Millis life = settings_.lease_life();
    if (record.errand) {
        return true;
    }
    if (record.in_flight) {
        schedule(record, now.monotonic + (life / 4));
        return true;
    }
    Entry entry;
    bool node_serves = false;
    {
        const Zone::Access zone(zone_, now);
        node_serves = zone.header.serving_until > zone.now;
        const Entry* shared = zone.find(record.entry_key);
        if (shared == nullptr) {
            return false;
        }
        entry = *shared;
    }
    const Lease& lease = entry.lease;
    if (!is_latest(entry, record.last) && lease.overdraft == 0) {
        return false;
    }

    const LimitKind kind = record.counter->limit.kind;
    const Millis age = -lease.asked_at.ahead_of(now.monotonic);
    const bool timing_matters = kind == LimitKind::rate && (!record.slight || entry.refusing);
    const bool slots_in_use = kind == LimitKind::concurrency && lease.overdraft > 0;
    const bool unsettled = lease.tokens > 0 || lease.overdraft > 0 ||
                           entry.phase == SyncPhase::failed ||
                           (timing_matters && !lease.spends.empty());
    if (!unsettled && !record.recalled) {
        // Redis may still send a recall, until a quarter of a life after the lease.
        const Millis answers_for = life + (life / 3) - age;
        if (answers_for > 0 && !retiring_) {
            schedule(record, now.monotonic + answers_for);
        }
        return answers_for > 0 && !retiring_;
    }

    const bool urgent = record.recalled || lease.overdraft > 0 || retiring_;
    const Millis lease_left = lease.expires.ahead_of(now.monotonic);
    if (!urgent && lease.tokens > 0 && lease_left > 0) {
        schedule(record, now.monotonic + lease_left);
        return true;
    }
    // Only this worker knows the name under which an overdraft is owed. So it outlives a reload
    // until Redis is back, but holds up no stop of the whole node.
    const bool stays = !retiring_ || (node_serves && lease.overdraft > 0 && !slots_in_use);
    if (host_.can_reach(record.name) && (stays || entry.phase != SyncPhase::failed)) {
        const bool keep_going = slots_in_use && !record.recalled;
        errand_for(record, keep_going ? Purpose::renew : Purpose::hand_back, record.last.unit);
        return true;
    }
    record.recalled = false;
    schedule(record, now.monotonic + (life / 4));
    return slots_in_use || (stays && (lease.overdraft > 0 || age < longest_hand_back));
}

// Sends the errand if it can. Otherwise returns when to try again, unless a reply is on its way.
std::optional<Millis> Syncer::start(Record& record, const Errand& errand, Now now) {
    if (errand.purpose == Purpose::serve && errand.need == 0) {
        return std::nullopt;
    }
    Flight flight{record.entry_key, {}};
    {
        const Zone::Access zone(zone_, now);
        Entry* entry = zone.find(record.entry_key);
        if (entry == nullptr) {
            return zone.now + 1;
        }
        if (const Millis blocked = sync_blocked_for(*entry, settings_, zone.now); blocked > 0) {
            const bool own_claim = record.in_flight && is_latest(*entry, record.last);
            return own_claim ? std::nullopt : std::optional(zone.now + blocked);
        }
        // Another worker's reply may have brought tokens since the need was stated.
        if (errand.purpose == Purpose::serve &&
            lease_supply(*entry, errand.need, zone.now, zone.now) == Supply::enough) {
            return zone.now;
        }
        flight.request = begin_sync(*entry, record.counter->limit, errand, settings_, zone.now);
    }
    flight.request.holder.tag = record.entry_key.tag;
    record.last = flight.request;
    record.in_flight = true;
    record.recalled &= errand.purpose == Purpose::renew;

    const Millis life = settings_.lease_life();
    const bool slots = flight.request.limit.kind == LimitKind::concurrency;
    schedule(record, now.monotonic + (slots ? life / 3 : life));
    host_.send(record.name, flight);
    return std::nullopt;
}

}  // namespace headgate

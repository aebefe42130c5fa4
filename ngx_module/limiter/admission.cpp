#include "ngx_module/limiter/admission.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ngx_module/limiter/alone.hpp"
#include "ngx_module/limiter/lease.hpp"

namespace headgate {
namespace {

bool counts_slots(const Charge& charge) {
    return charge.counter->limit.kind == LimitKind::concurrency;
}

// Of two verdicts on parts of a request, the one that decides it. A sure refusal needs no waiting.
Verdict graver(Verdict a, Verdict b) {
    constexpr auto gravity = [](Verdict verdict) {
        switch (verdict) {
            case Verdict::allowed: return 0;
            case Verdict::waiting: return 1;
            case Verdict::refused: return 3;
            case Verdict::impossible: return 4;
            default: return 2;
        }
    };
    return gravity(b) > gravity(a) ? b : a;
}

// Slots come back by themselves, so a caller would rather hear about tokens.
bool is_tighter(const Standing& a, const Standing& b) {
    constexpr auto rank = [](const Standing& standing) {
        return std::tuple(standing.counter->limit.kind == LimitKind::concurrency,
                          standing.remaining, -standing.until_full);
    };
    return b.counter == nullptr || rank(a) < rank(b);
}

}  // namespace

// The entry that judges a charge, and the limit that it is held to.
struct Admission::Ledger {
    Entry& entry;
    const Limit& limit;
    Fingerprint bucket;
};

Admission::Admission(Zone& zone, const LimiterSettings& settings, WorkerId worker)
    : zone_(zone),
      leased_(settings.redis.has_value()),
      lease_life_(settings.lease_life()),
      outage_(settings.outage),
      worker_(worker) {}

template <std::size_t count>
Decision Admission::decide_all(std::span<Charge, count> charges, Millis arrival, Now now) {
    for (const Charge& charge : charges) {
        zone_.prefetch(charge.key);
    }
    Zone::Access zone(zone_, now);
    Decision decision;
    if (!locate(charges, zone)) [[unlikely]] {
        create_missing(charges, zone);
    }

    for (Charge& charge : charges) {
        const Verdict verdict = judge(charge, arrival, zone);
        if (verdict == Verdict::allowed) [[likely]] {
            continue;
        }
        if (charge.shadow) {
            decision.shadow_verdict = graver(decision.shadow_verdict, verdict);
            continue;
        }
        if (verdict == Verdict::refused || verdict == Verdict::impossible) {
            const Standing standing = refusal(charge, zone);
            if (decision.verdict != Verdict::impossible &&
                (verdict == Verdict::impossible || decision.standing.counter == nullptr ||
                 standing.until_affordable > decision.standing.until_affordable)) {
                decision.standing = standing;
                decision.from_share = charge.from_share;
            }
        }
        decision.verdict = graver(decision.verdict, verdict);
    }
    if (decision.verdict == Verdict::allowed && decision.shadow_verdict == Verdict::waiting) {
        decision.verdict = Verdict::waiting;
    }
    if (decision.verdict != Verdict::allowed) {
        return decision;
    }

    for (Charge& charge : charges) {
        if (charge.shadow && decision.shadow_verdict != Verdict::allowed) {
            continue;
        }
        const Standing standing = take(charge, zone);
        decision.renew |= charge.renew;
        decision.from_share |= charge.from_share;
        decision.holds_slots |= charge.holds_slot;
        if (!charge.shadow && is_tighter(standing, decision.standing)) {
            decision.standing = standing;
        }
    }
    return decision;
}

template Decision Admission::decide_all(std::span<Charge, 1>, Millis, Now);
template Decision Admission::decide_all(std::span<Charge>, Millis, Now);

void Admission::release(const Charge& charge, Now now) {
    Zone::Access zone(zone_, now);
    Entry* entry = zone.find(charge.from_share ? share_key(charge) : entry_key(charge));
    if (entry == nullptr) {
        return;
    }
    if (entry->kind == EntryKind::leased) {
        release_leased_slot(*entry);
    } else if (--entry->meter.debt == 0) {
        zone.table.erase(*entry);
    }
}

Fingerprint Admission::entry_key(const Charge& charge) const {
    return counts_slots(charge) ? slots_of(charge.key, worker_) : charge.key;
}

Fingerprint Admission::share_key(const Charge& charge) const {
    const Fingerprint bucket = share_bucket(charge.key);
    return counts_slots(charge) ? slots_of(bucket, worker_) : bucket;
}

Admission::Ledger Admission::ledger_of(const Charge& charge) const {
    if (charge.from_share) [[unlikely]] {
        return {*charge.share, charge.counter->share, share_bucket(charge.key)};
    }
    return {*charge.entry, charge.counter->limit, charge.key};
}

bool Admission::locate(std::span<Charge> charges, Zone::Access& zone) const {
    bool all_found = true;
    for (Charge& charge : charges) {
        charge.entry = zone.find(entry_key(charge));
        all_found &= charge.entry != nullptr;
        if (charge.stranded) [[unlikely]] {
            charge.share = outage_ ? zone.find(share_key(charge)) : nullptr;
            all_found &= !outage_ || charge.share != nullptr;
        }
    }
    return all_found;
}

// An insert may move or evict any entry, so those that the request has already are held on to, and
// all are looked up again afterwards.
[[gnu::noinline]] void Admission::create_missing(std::span<Charge> charges,
                                                 Zone::Access& zone) const {
    struct Held {
        Fingerprint key;
        Millis keep_until;
    };
    std::array<Held, 2 * most_charges> held;
    std::size_t held_count = 0;
    const auto hold = [&](const Fingerprint& key, EntryKind kind) {
        Entry* entry = zone.find(key);
        const bool is_new = entry == nullptr;
        entry = is_new ? zone.create(key, kind) : entry;
        if (entry != nullptr && entry->keep_until != Table::in_hand) {
            held.at(held_count++) = {key, std::exchange(entry->keep_until, Table::in_hand)};
        }
        return is_new ? entry : nullptr;
    };

    for (const Charge& charge : charges) {
        const EntryKind own = counts_slots(charge) ? EntryKind::slots : EntryKind::alone;
        hold(entry_key(charge), leased_ ? EntryKind::leased : own);
        if (!charge.stranded || !outage_) {
            continue;
        }
        Entry* new_share = hold(share_key(charge), own);
        const Entry* leased = zone.find(entry_key(charge));
        if (new_share != nullptr && leased != nullptr && own == EntryKind::alone) {
            start_share(*new_share, *leased, *charge.counter, zone);
        }
    }
    for (const auto& [key, keep_until] : std::span(held).first(held_count)) {
        zone.table.find(key)->keep_until = keep_until;
    }
    locate(charges, zone);
}

[[gnu::noinline]] bool Admission::may_use_share(const Charge& charge, Zone::Access& zone) const {
    if (!outage_ || charge.share == nullptr || charge.cost > charge.counter->share.capacity ||
        !can_overdraw(*charge.entry, charge.counter->limit, charge.cost)) {
        return false;
    }
    if (zone.header.outage_began == 0) {
        zone.header.outage_began = zone.now;
    }
    zone.header.outage_last_seen = zone.now;
    return zone.now - zone.header.outage_began < outage_->longest;
}

Verdict Admission::judge(Charge& charge, Millis arrival, Zone::Access& zone) const {
    charge.from_share = false;
    charge.supply = Supply::refused;
    if (charge.entry == nullptr) [[unlikely]] {
        return Verdict::zone_full;
    }
    if (charge.cost > charge.counter->limit.capacity) [[unlikely]] {
        return Verdict::impossible;
    }
    if (leased_) {
        Entry& entry = *charge.entry;
        charge.supply = lease_supply(entry, charge.cost, arrival, zone.now);
        if (charge.supply == Supply::enough) [[likely]] {
            return Verdict::allowed;
        }
        if (charge.supply == Supply::refused) {
            entry.refusing = true;
            entry.lease.demand += static_cast<float>(charge.cost);
            return Verdict::refused;
        }
        if (!charge.stranded) {
            // The entry has to be there still when its sync begins.
            entry.keep_until = std::max(entry.keep_until, zone.now + lease_life_);
            return Verdict::waiting;
        }
        if (!may_use_share(charge, zone)) {
            return Verdict::unavailable;
        }
        charge.from_share = true;
    }

    const auto [entry, limit, bucket] = ledger_of(charge);
    bool affordable = false;
    if (counts_slots(charge)) {
        affordable = slots_in_use(bucket, zone) < limit.capacity;
    } else {
        advance_alone(entry, limit, zone);
        affordable = entry.meter.affords(limit, charge.cost);
        entry.refusing = !affordable;
    }
    charge.supply = affordable ? Supply::enough : Supply::refused;
    return affordable ? Verdict::allowed : Verdict::refused;
}

Standing Admission::refusal(const Charge& charge, const Zone::Access& zone) const {
    if (counts_slots(charge)) {
        return {charge.counter, 0, second_ms, second_ms};
    }
    const auto [entry, limit, bucket] = ledger_of(charge);
    Millis now = zone.now;
    Millis quiet = 1;
    if (entry.kind == EntryKind::leased) {
        entry.meter.refill(limit, now);
        quiet = std::max(quiet, entry.lease.quiet_until.ahead_of(now));
    } else {
        now = advance_alone(entry, limit, zone);
    }
    const Millis wait = std::max(entry.meter.time_until(limit, charge.cost, now), quiet);
    const Millis until_full = entry.meter.time_until(limit, limit.capacity, now);
    if (entry.kind == EntryKind::alone) {
        // A reload may have lowered the rate since the last request was admitted.
        entry.keep_until = std::max(entry.keep_until, zone.now + until_full);
    }
    return {charge.counter, std::min(entry.meter.remaining(limit), charge.cost - 1), until_full,
            wait};
}

Standing Admission::take(Charge& charge, const Zone::Access& zone) const {
    const auto [entry, limit, bucket] = ledger_of(charge);
    Meter& meter = entry.meter;
    charge.holds_slot = counts_slots(charge);

    if (entry.kind == EntryKind::leased) {
        charge.renew = spend_from_lease(entry, limit, charge.cost, lease_life_, zone.now);
        meter.refill(limit, zone.now);
        meter.charge(limit, charge.cost);
        return {charge.counter, meter.remaining(limit),
                meter.time_until(limit, limit.capacity, zone.now)};
    }
    if (charge.holds_slot) {
        ++meter.debt;
        entry.worker = worker_;
        entry.keep_until = Table::in_hand - 1;
        return {charge.counter, limit.capacity - slots_in_use(bucket, zone)};
    }

    const Millis now = advance_alone(entry, limit, zone);
    const std::uint32_t earlier_requests = meter.debt == 0 ? 0 : entry.tally.requests;
    meter.charge(limit, charge.cost);
    const Standing standing{charge.counter, meter.remaining(limit),
                            meter.time_until(limit, limit.capacity, now)};
    entry.tally = {earlier_requests + 1, standing.remaining < charge.cost};
    entry.keep_until = zone.now + standing.until_full + clock_error(standing.until_full);
    if (charge.from_share) [[unlikely]] {
        overdraw(*charge.entry, charge.counter->limit, charge.cost, zone.now);
    }
    return standing;
}

}  // namespace headgate

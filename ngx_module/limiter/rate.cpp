#include "ngx_module/limiter/rate.hpp"

#include "ngx_module/limiter/packed_limit.hpp"

namespace headgate {
namespace {

// While that is a small part of the bucket, a lease covers this many times the node's demand.
constexpr Tokens generous_horizons = 6;

// Requests closer together than this may be a single batch, and show no pace.
constexpr Millis shortest_sample = 50;

constexpr Tokens requests_worth_a_call = 40;

// It trades calls to Redis against stranded tokens; the limit holds whatever it is.
Tokens brief_lease_size(const Limit& limit, Tokens demand, Tokens unit, Millis since_last) {
    // Spends that wait to be reported cost a burst some refill. A hot key can afford more reports.
    const Tokens small = std::min(demand / 3, limit.capacity / 16);
    const Tokens least = std::min(demand, std::max(small, requests_worth_a_call * unit));
    // A lease that went in a part of the horizon shows a demand that the average has yet to learn.
    const Tokens haste = demand_horizon / std::clamp(since_last, shortest_sample, demand_horizon);
    return std::min(std::clamp(limit.capacity / 32, least, demand * generous_horizons * haste),
                    max_cost);
}

// A burst that ends within a pause misses its refill, so that is a small part of the bucket.
Millis pause_for(const Limit& limit) {
    return std::clamp<Millis>(limit.capacity * limit.period / limit.amount / 32, 1, longest_pause);
}

bool keeps_slice(const SyncRequest& request) {
    return request.slice.action >= SliceAction::keep;
}

}  // namespace

Limit Rate::share_of(const Limit& limit, Tokens nodes) {
    return {limit.kind, limit.amount, std::max<Tokens>(limit.capacity / nodes, 1),
            limit.period * nodes};
}

LimitStatus Rate::refusal(const Ledger& ledger, Tokens cost, const Zone::Access& zone) {
    ledger.entry.meter.refill(ledger.limit, zone.now);
    return refusal_by_meter(ledger, cost, zone.now, zone);
}

void Rate::start_share(const Ledger& share, const Entry& leased, const Zone::Access& zone) {
    Meter known = leased.meter;
    known.refill(share.counter.limit, zone.now);
    share.entry.meter.mark = zone.now;
    charge_share(share, known);
}

void Rate::overdraw(Entry& entry, const Limit& limit, Tokens cost, Millis now) {
    Lease& lease = entry.lease;
    // Past this it owes more than its bucket holds anyway.
    const auto owed = static_cast<std::uint32_t>(std::min(cost, most_unreported - lease.overdraft));
    lease.overdraft += owed;
    lease.spent_total += owed;
    if (entry.state.tenure != Tenure::slice) {
        lease.spends.add(limit, cost, now);
    }
}

void Rate::prepare(Entry& entry, const SyncTask& task, const SyncOffer& offer, SyncRequest& request,
                   const Zone::Access& zone) {
    Lease& lease = entry.lease;
    report_tokens(lease, request);
    if (entry.state.tenure == Tenure::slice) {
        refill_slice(lease, task.limit, zone.now);
        request.term = offer.term;
        request.keep = 0;
        request.slice = {is_slice_strained(lease) ? SliceAction::keep_strained : SliceAction::keep,
                         lease.slice.burst, lease.slice.share};
        request.slice.report.left = left_in_slice(lease, task.limit);
        return;
    }
    request.spends = lease.spends.take(task.limit, zone.now);
    request.flooded &= task.purpose == Purpose::serve;
    if (const Tokens demand = demand_for(lease, task, offer); demand > 0) {
        request.spare =
            brief_lease_size(task.limit, demand, task.unit, -lease.asked_at.ahead_of(zone.now));
    }

    const SliceReport report = request.slice.report;
    const double load = load_of(lease, task.limit, task.unit);
    request.slice = offer.term != 0 && !entry.refusing ? slice_to_ask_for(task, offer.nodes, load)
                                                       : SliceRequest{.load = load};
    request.slice.action = entry.state.used_slice ? SliceAction::give_back : SliceAction::none;
    request.slice.report = report;
    request.term = request.slice.burst > 0 ? offer.term : 0;
}

void Rate::absorb(Entry& entry, const SyncRequest& request, const SyncReply& reply, Millis now) {
    Lease& lease = entry.lease;
    const Limit& limit = request.limit;
    if (keeps_slice(request) && reply.standing) {
        lease.overdraft -= static_cast<std::uint32_t>(request.overdraft);
        entry.meter = {reply.owed, now};
        if (entry.state.tenure == Tenure::slice) {
            refill_slice(lease, limit, now);
            entry.meter.debt += (lease.slice.burst * limit.period) - left_in_slice(lease, limit);
        }
        return;
    }
    if (entry.state.tenure == Tenure::slice) {
        stop_slice(entry, now);
    }
    entry.state.used_slice = false;
    absorb_tokens(entry, request, reply, now);
    if (!reply.standing) {
        return;
    }
    if (lease.overdraft > 0) {
        lease.tokens = 0;  // the next sync, which is due at once, frees the slice as unused
        return;
    }
    // What was spent meanwhile came out of the slice, and is not reported a second time.
    lease.spent_total = request.spent_total;
    start_slice(entry, request, reply.held - lease.tokens, now);
}

Millis Rate::quiet_time(const Entry& entry, const SyncRequest& request, const SyncReply& reply,
                        Millis now) {
    const Limit& limit = request.limit;
    const Millis next_token = entry.meter.time_until(limit, entry.meter.remaining(limit) + 1, now);
    // What has just emptied the bucket may be a short burst, and over before a whole pause.
    const Millis pause = request.flooded ? pause_for(limit) : (pause_for(limit) + 3) / 4;
    const Millis quiet = std::max(next_token + entry.lease.asked_at.ahead_of(now), pause);
    return std::min(quiet, reply.others_may_return ? pause_for(limit) : request.life);
}

bool Rate::can_stand(const Limit& limit, Tokens unit, std::int64_t nodes) {
    return slice_to_ask_for({limit, Purpose::stand, 0, unit}, nodes, 0).entitled;
}

}  // namespace headgate

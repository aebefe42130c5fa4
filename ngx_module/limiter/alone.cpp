#include "ngx_module/limiter/alone.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace headgate {

Millis calendar_window_end(LimitKind kind, Millis wall) {
    using namespace std::chrono;
    const sys_days today{days(wall / day_ms)};
    const year_month_day date(today);
    const sys_days end = kind == LimitKind::daily_quota
                             ? today + days(1)
                             : sys_days((date.year() / date.month() + months(1)) / 1);
    return end.time_since_epoch().count() * day_ms;
}

Tokens slots_in_use(const Fingerprint& bucket, const Zone::Access& zone) {
    Tokens slots = 0;
    for (const WorkerId worker : zone.header.live_workers()) {
        if (const Entry* entry = zone.find(slots_of(bucket, worker))) {
            slots += entry->meter.debt;
        }
    }
    return slots;
}

Limit share_of(const Limit& limit, Tokens nodes) {
    Limit share = limit;
    share.capacity = std::max<Tokens>(limit.capacity / nodes, 1);
    if (limit.kind == LimitKind::rate) {
        share.period *= nodes;
    } else {
        share.amount = share.capacity;
    }
    return share;
}

void start_share(Entry& share, const Entry& leased, const Counter& counter,
                 const Zone::Access& zone) {
    const Limit& limit = counter.limit;
    Meter known = leased.meter;
    known.refill(limit, zone.now);
    if (limit.kind != LimitKind::rate && known.mark <= zone.now) {
        return;
    }
    const double used = static_cast<double>(limit.capacity - known.remaining(limit)) /
                        static_cast<double>(limit.capacity);
    const auto tokens = std::ceil(used * static_cast<double>(counter.share.capacity));
    advance_alone(share, counter.share, zone);
    share.meter.charge(counter.share, static_cast<Tokens>(tokens));
    if (limit.kind == LimitKind::quota) {
        share.meter.mark = known.mark;
    }
}

}  // namespace headgate

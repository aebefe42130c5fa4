#include "ngx_module/limiter/zone.hpp"

namespace headgate {

void Zone::format(const HashSecret& secret) {
    *header_ = Header{};
    header_->secret = secret;
    table_.clear();
}

// A worker died holding the lock, perhaps halfway through a lease. Leases can be dropped, as Redis
// counts them as spent once their term has ended, and so can cached keys. A meter is safe after any
// one of its writes.
void Zone::repair() {
    header_->term.end(header_->latest);
    table_.erase_if([](const Entry& entry) {
        return entry.kind == EntryKind::leased || entry.kind == EntryKind::api_key ||
               entry.keep_until == Table::in_hand;
    });
}

Entry* Zone::Access::create(const Fingerprint& key, EntryKind kind) {
    Entry* entry = table.find(key);
    if (entry != nullptr) {
        *entry = Entry{};
    } else {
        const auto insertion = table.insert(key, now);
        header.usage_forgotten += insertion.forgot_usage ? 1U : 0U;
        entry = insertion.entry;
    }
    if (entry == nullptr) {
        return nullptr;
    }
    entry->kind = kind;
    header.has_had_slots |= kind == EntryKind::slots;
    entry->keep_until = now + 1;
    if (kind == EntryKind::leased) {
        Lease& lease = entry->lease;
        lease.incarnation = header.next_incarnation++;
        lease.expires = lease.asked_at = Tick(now);
        lease.quiet_until = Tick(now - hour_ms);
    }
    return entry;
}

void Zone::Access::add_worker(WorkerId worker) {
    header.workers.at(header.worker_count) = worker;
    header.retiring[header.worker_count] = false;
    ++header.worker_count;
    ++header.serving_count;
}

void Zone::Access::retire_worker(WorkerId worker) {
    const auto live = header.live_workers();
    const auto place = static_cast<std::size_t>(std::ranges::find(live, worker) - live.begin());
    if (place < live.size() && !header.retiring[place]) {
        header.retiring[place] = true;
        --header.serving_count;
    }
}

void Zone::Access::remove_worker(WorkerId worker) {
    retire_worker(worker);
    const auto live = header.live_workers();
    const auto place = static_cast<std::size_t>(std::ranges::find(live, worker) - live.begin());
    if (place == live.size()) {
        return;
    }
    header.workers[place] = live.back();
    header.retiring[place] = header.retiring[live.size() - 1];
    --header.worker_count;
    header.sweep.needs_quick_round = true;
    if (header.has_had_slots) {
        table.erase_if([&](const Entry& entry) {
            return entry.kind == EntryKind::slots && entry.worker == worker;
        });
    }
}

}  // namespace headgate

#include "ngx_module/limiter/zone.hpp"

namespace headgate {

void Zone::format(const HashSecret& secret) {
    *header_ = Header{};
    header_->secret = secret;
    table_.clear();
}

// A worker died holding the lock, perhaps halfway through a lease. Leases can be dropped, as Redis
// counts them as spent, and so can cached keys. A meter is safe after any one of its writes.
void Zone::repair() {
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
    ++header.worker_count;
}

void Zone::Access::remove_worker(WorkerId worker, bool may_hold_slots) {
    const auto live = std::span(header.workers).first(header.worker_count);
    const auto found = std::ranges::find(live, worker);
    if (found == live.end()) {
        return;
    }
    *found = live.back();
    --header.worker_count;
    if (may_hold_slots) {
        table.erase_if([&](const Entry& entry) {
            return entry.kind == EntryKind::slots && entry.worker == worker;
        });
    }
}

}  // namespace headgate

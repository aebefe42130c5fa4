#include "ngx_module/identity/key_directory.hpp"

#include <algorithm>
#include <utility>

#include "shared/callers/records.hpp"

namespace headgate {
namespace {

static_assert(sizeof(ConsumerName) == longest_consumer_name);

// An answer is fetched again in the background when it is a second old, and requests wait for a new
// one before it is two. While Redis cannot be reached it serves for longer.
constexpr Millis refresh_after = 1000;
constexpr Millis recent_for = 1800;
constexpr Millis serves_in_a_stall = 10 * second_ms;
constexpr Millis serves_in_an_outage = 2 * hour_ms;

// Apart from CallerKind's, which are letters.
constexpr std::uint64_t cache_variant = 2;
constexpr std::uint64_t first_miss_variant = 3;

KeyAnswer answer_in(const Entry& entry, Millis wall) {
    const bool expired = entry.status == KeyStatus::valid && entry.facts.expires <= wall;
    return {expired ? KeyStatus::withdrawn : entry.status, entry.facts, entry.owner.name,
            entry.owner.key_id};
}

// The fields of a record, if Redis sent them and they are in the format that we know.
const std::vector<redis::Reply>* fields_of(const redis::Reply& reply, std::size_t count) {
    const bool readable =
        reply.elements.size() == count && (reply.elements[0].kind == redis::Reply::Kind::nil ||
                                           reply.elements[0].text == caller_record_format);
    return readable ? &reply.elements : nullptr;
}

bool fits_a_header(std::string_view consumer) {
    return !consumer.empty() && consumer.size() <= longest_consumer_name &&
           std::ranges::none_of(consumer, [](unsigned char c) { return c < ' '; });
}

}  // namespace

bool KeyDirectory::find(std::string_view key, KeyAnswer& answer, Now now) {
    if (around_.redis == nullptr) {
        return true;
    }
    const Fingerprint place = cache_key(key);
    {
        const Zone::Access zone(around_.zone, now);
        Entry* entry = zone.find(place);
        const Millis age = entry != nullptr ? -entry->owner.fetched.ahead_of(zone.now) : recent_for;
        if (age >= recent_for) {
            return false;
        }
        answer = answer_in(*entry, zone.wall);
        if (age < refresh_after ||
            std::exchange(entry->phase, SyncPhase::in_flight) == SyncPhase::in_flight) {
            return true;
        }
    }
    start_lookup(place, digest_of(key));
    return true;
}

bool KeyDirectory::look_up(std::string_view key, KeyShape shape, const Caller& address,
                           KeyAnswer& answer, KeyWaiter& waiter) {
    const Fingerprint place = cache_key(key);
    answer = last_known(place);
    if (answer.status != KeyStatus::valid && check_misses(shape, address, false) > 0) {
        if (answer.status != KeyStatus::withdrawn) {
            answer.status = KeyStatus::not_looked_up;
        }
        return true;
    }
    const Digest key_id = digest_of(key);
    const std::string record = key_record(*around_.settings.redis, to_hex(key_id));
    if (!around_.redis->available(record) || waiters_.size() >= around_.settings.most_waiting) {
        return true;
    }
    Lookup& lookup = start_lookup(place, key_id);
    waiter.key_ = place;
    waiter.deadline_ = around_.clock().monotonic + around_.settings.timeout;
    waiter.places_ = {waiters_.insert(waiters_.end(), &waiter),
                      lookup.waiters.insert(lookup.waiters.end(), &waiter)};
    return false;
}

void KeyDirectory::cancel(KeyWaiter& waiter) {
    if (const auto places = std::exchange(waiter.places_, std::nullopt)) {
        waiters_.erase(places->first);
        lookups_.find(waiter.key_.tag)->second.waiters.erase(places->second);
    }
}

Millis KeyDirectory::count_miss(KeyShape shape, const Caller& address) {
    return check_misses(shape, address, true);
}

std::optional<Millis> KeyDirectory::expire_waiters() {
    while (!waiters_.empty()) {
        KeyWaiter& waiter = *waiters_.front();
        if (waiter.deadline_ > around_.clock().monotonic) {
            return waiter.deadline_;
        }
        cancel(waiter);
        waiter.on_key_known(last_known(waiter.key_));
    }
    return std::nullopt;
}

Fingerprint KeyDirectory::cache_key(std::string_view key) const {
    return around_.zone.fingerprint(key).variant(cache_variant) ^ redis_salt_;
}

// Each node counts misses alone: the point is to spare Redis.
Millis KeyDirectory::check_misses(KeyShape shape, const Caller& address, bool add_one) {
    const Limit& limit = around_.misses;
    const Fingerprint key = around_.zone.fingerprint(address.bytes)
                                .variant(first_miss_variant + static_cast<std::uint64_t>(shape));
    Zone::Access zone(around_.zone, around_.clock());
    Entry* entry = zone.find(key);
    if (entry == nullptr && add_one) {
        entry = zone.create(key, EntryKind::alone);
    }
    if (entry == nullptr) {
        return 0;
    }
    Meter& meter = entry->meter;
    meter.refill(limit, zone.now);
    const Millis wait = meter.time_until(limit, 1, zone.now);
    if (wait == 0 && add_one) {
        meter.charge(limit, 1);
        ++entry->tally.requests;
        entry->keep_until = zone.now + meter.time_until(limit, limit.capacity, zone.now);
    }
    return wait;
}

KeyDirectory::Lookup& KeyDirectory::start_lookup(const Fingerprint& cache_key,
                                                 const Digest& key_id) {
    const auto [place, is_new] = lookups_.try_emplace(
        cache_key.tag, Lookup{cache_key, key_id, around_.clock().monotonic, {}});
    if (is_new) {
        around_.on_lookup();
        const std::string record = key_record(*around_.settings.redis, to_hex(key_id));
        around_.redis->call(
            record, {"HMGET", record, "format", "consumer", "expires", "revoked"},
            [this, tag = cache_key.tag](const redis::Reply& reply) { on_key_record(tag, reply); });
    }
    return place->second;
}

void KeyDirectory::on_key_record(std::uint64_t tag, const redis::Reply& reply) {
    const auto* fields = fields_of(reply, 4);
    if (fields == nullptr) {
        finish_lookup(tag, std::nullopt);
        return;
    }
    const std::string& consumer = (*fields)[1].text;
    const bool revoked = (*fields)[3].kind != redis::Reply::Kind::nil;
    if (revoked || !fits_a_header(consumer)) {
        finish_lookup(tag, KeyAnswer{revoked ? KeyStatus::withdrawn : KeyStatus::unknown});
        return;
    }
    KeyAnswer answer{KeyStatus::valid, {0, whole_number((*fields)[2].text).value_or(INT64_MAX)}};
    std::ranges::copy(consumer, answer.name.begin());

    const std::string record = consumer_record(*around_.settings.redis, consumer);
    around_.redis->call(record, {"HMGET", record, "format", "plan"},
                        [this, tag, answer](const redis::Reply& second) mutable {
                            const auto* plan = fields_of(second, 2);
                            if (plan != nullptr && plan->back().text.empty()) {
                                answer.status = KeyStatus::withdrawn;
                            } else if (plan != nullptr) {
                                answer.facts.plan = plan_id(plan->back().text);
                            }
                            finish_lookup(tag,
                                          plan != nullptr ? std::optional(answer) : std::nullopt);
                        });
}

void KeyDirectory::finish_lookup(std::uint64_t tag, const std::optional<KeyAnswer>& found) {
    const Lookup lookup = std::move(lookups_.extract(tag).mapped());
    KeyAnswer answer = found ? *found : last_known(lookup.key);
    if (found) {
        Zone::Access zone(around_.zone, around_.clock());
        Entry fresh{};
        fresh.keep_until =
            lookup.sent_at + (around_.settings.outage ? serves_in_an_outage : serves_in_a_stall);
        fresh.kind = EntryKind::api_key;
        fresh.status = found->status;
        fresh.facts = found->facts;
        fresh.owner = {found->name, Tick(lookup.sent_at), lookup.key_id};
        answer = answer_in(fresh, zone.wall);

        // Another worker may have asked later and been answered sooner.
        const Entry* known = zone.find(lookup.key);
        if (known == nullptr || known->owner.fetched.ahead_of(lookup.sent_at) <= 0) {
            if (Entry* entry = zone.create(lookup.key, EntryKind::api_key)) {
                *entry = fresh;
            }
        }
    }
    for (KeyWaiter* waiter : lookup.waiters) {
        waiters_.erase(std::exchange(waiter->places_, std::nullopt)->first);
        waiter->on_key_known(answer);
    }
}

KeyAnswer KeyDirectory::last_known(const Fingerprint& cache_key) {
    const Zone::Access zone(around_.zone, around_.clock());
    const Entry* entry = zone.find(cache_key);
    return entry != nullptr ? answer_in(*entry, zone.wall) : KeyAnswer{KeyStatus::unavailable};
}

}  // namespace headgate

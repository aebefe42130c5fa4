#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "ngx_module/limiter/charge.hpp"
#include "ngx_module/limiter/zone.hpp"
#include "shared/redis/client.hpp"

namespace headgate {

struct KeyAnswer {
    KeyStatus status = KeyStatus::unknown;
    KeyFacts facts{};
    ConsumerName name{};
    Digest key_id{};

    [[nodiscard]] std::string_view consumer() const {
        return {name.data(),
                static_cast<std::size_t>(std::ranges::find(name, '\0') - name.begin())};
    }
};

// Misses are counted apart for each of these, so that one kind cannot lock out another.
enum class KeyShape : std::uint8_t {
    issued,
    patterned,
    other,
    known_bad,  // any key that needs no lookup to be refused. Its misses hold no lookup up.
};

class KeyWaiter {
public:
    // Called once. It must not call into the directory.
    virtual void on_key_known(const KeyAnswer& answer) = 0;

protected:
    ~KeyWaiter() = default;

private:
    friend class KeyDirectory;
    using Place = std::list<KeyWaiter*>::iterator;

    Fingerprint key_{};
    Millis deadline_ = 0;
    std::optional<std::pair<Place, Place>> places_;  // among all waiters, and among its key's
};

// The issued keys in Redis, through a cache in the zone.
class KeyDirectory {
public:
    struct Surroundings {
        Zone& zone;
        const LimiterSettings& settings;
        Limit misses;          // that one address may cause
        redis::Client* redis;  // null: no key is issued
        std::function<Now()> clock;
        std::function<void()> on_lookup;
    };

    explicit KeyDirectory(Surroundings surroundings)
        : around_(std::move(surroundings)),
          redis_salt_(around_.zone.fingerprint(around_.settings.store)) {}

    // The hot path. False unless the cache has an answer that is recent enough.
    bool find(std::string_view key, KeyAnswer& answer, Now now);

    // After `find` has failed. False if the waiter will get the answer, within the time-out.
    bool look_up(std::string_view key, KeyShape shape, const Caller& address, KeyAnswer& answer,
                 KeyWaiter& waiter);
    void cancel(KeyWaiter& waiter);

    // Counts a key that is not valid. Returns how long the address must wait, if it is over its
    // limit.
    Millis count_miss(KeyShape shape, const Caller& address);

    // Gives up on waiters whose time is over. Returns when to call again.
    std::optional<Millis> expire_waiters();

    [[nodiscard]] std::uint64_t plan_id(std::string_view plan) const {
        return around_.zone.fingerprint(plan).tag;
    }

private:
    struct Lookup {
        Fingerprint key;
        Digest key_id;
        Millis sent_at;
        std::list<KeyWaiter*> waiters;
    };

    [[nodiscard]] Fingerprint cache_key(std::string_view key) const;
    Millis check_misses(KeyShape shape, const Caller& address, bool add_one);
    Lookup& start_lookup(const Fingerprint& cache_key, const Digest& key_id);
    void on_key_record(std::uint64_t tag, const redis::Reply& reply);
    void finish_lookup(std::uint64_t tag, const std::optional<KeyAnswer>& found);
    KeyAnswer last_known(const Fingerprint& cache_key);

    Surroundings around_;
    Fingerprint redis_salt_;
    std::unordered_map<std::uint64_t, Lookup> lookups_;  // by the cache key's tag
    std::list<KeyWaiter*> waiters_;                      // oldest first
};

}  // namespace headgate

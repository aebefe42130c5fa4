#pragma once

#include <list>
#include <optional>
#include <span>
#include <string_view>

#include "ngx_module/limiter/admission.hpp"
#include "ngx_module/limiter/host.hpp"
#include "ngx_module/limiter/syncer.hpp"

namespace headgate {

// A request that waits for Redis.
class Waiter {
public:
    // Called once, from Limiter::run. It must not call into the limiter.
    virtual void on_decided(const Decision& decision) = 0;

protected:
    ~Waiter() = default;

private:
    friend class Limiter;

    std::span<Charge> charges_;
    Millis arrival_ = 0;
    std::optional<std::list<Waiter*>::iterator> place_;
};

// One worker's limiter. It has no clock and no socket: nginx and the simulator drive it alike.
class Limiter {
public:
    // Throws std::out_of_range if the zone has too many workers.
    Limiter(Zone& zone, LimiterSettings settings, Host& host, WorkerId worker, Now now);

    Limiter(const Limiter&) = delete;
    Limiter& operator=(const Limiter&) = delete;

    // The result has to outlive every charge on it, and the limiter's last `run`.
    [[nodiscard]] Counter counter_for(std::string_view plan, const Limit& limit) const;

    [[nodiscard]] Fingerprint fingerprint(const Caller& caller) const {
        return zone_.fingerprint(caller.bytes).variant(static_cast<std::uint64_t>(caller.kind));
    }

    // `caller_key` is the caller's fingerprint.
    static Charge charge(const Counter& counter, const Caller& caller,
                         const Fingerprint& caller_key, Tokens cost, bool shadow) {
        const bool slots = counter.limit.kind == LimitKind::concurrency;
        return {&counter, caller, caller_key ^ counter.salt, slots ? 1 : cost, shadow, false, false,
                false,    false,  Supply::unknown,           nullptr,          nullptr};
    }

    // At most `most_charges`, each on another bucket. After the verdict `waiting`, call `park`.
    // The time-out counts from `arrival`, which is earlier than now if the request has waited
    // already.
    Decision admit(std::span<Charge> charges, Millis arrival, Now now) {
        Decision decision = admission_.decide(charges, arrival, now);
        if (needs_redis(decision)) [[unlikely]] {
            decision = consult_redis(decision, charges, arrival, now,
                                     waiters_.size() >= settings_.most_waiting);
            wake_when_due(now);
        }
        return decision;
    }

    // The charges and their callers' bytes stay valid while the request waits.
    void park(Waiter& waiter, std::span<Charge> charges, Millis arrival, Now now);
    void cancel(Waiter& waiter);

    // When a request whose decision `holds_slots` ends.
    void release(std::span<const Charge> charges, Now now);

    void on_reply(const Flight& flight, const std::optional<SyncReply>& reply, Now now);
    void on_notice(std::string_view message, Now now);
    void run(Now now);

    // The worker may exit once it is idle.
    void retire(Now now);
    [[nodiscard]] bool idle() const { return waiters_.empty() && syncer_.idle(); }

    [[nodiscard]] std::size_t waiting() const { return waiters_.size(); }

private:
    static bool needs_redis(const Decision& decision) {
        return decision.verdict == Verdict::waiting || decision.renew || decision.from_share;
    }

    Decision consult_redis(Decision decision, std::span<Charge> charges, Millis arrival, Now now,
                           bool last_chance);
    [[nodiscard]] Millis deadline_of(const Waiter& waiter) const;
    void retry_waiters(Now now);
    void wake_when_due(Now now);

    Zone& zone_;
    LimiterSettings settings_;
    Host& host_;
    Admission admission_;
    Syncer syncer_;
    std::list<Waiter*> waiters_;  // oldest first
    std::optional<Millis> retry_at_;
    std::optional<Millis> run_due_;
    Millis excused_until_ = 0;  // no waiter's time is up before this
};

}  // namespace headgate

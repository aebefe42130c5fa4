#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ngx_module/limiter/lease.hpp"
#include "ngx_module/limiter/sync_sender.hpp"

namespace headgate {

// How many calls a node spends on getting a standing lease for a caller who has gone quiet.
inline constexpr int all_stand_tries = 3;

// Large bursts of work leave the zone's lock to other workers in between.
inline constexpr std::size_t entries_under_one_lock = 64;

// Starts the syncs that no request asks for. The worker that synced an entry last keeps a timer
// until the lease stands or is settled; if it goes, the Sweeper finds another.
class LeaseTimers {
public:
    using OnDue =
        std::function<void(const Entry&, const SyncTask&, int stand_tries, const Zone::Access&)>;

    LeaseTimers(Zone& zone, const LimiterSettings& settings, const SyncSender& sender,
                OnDue on_due);

    // A null reply is a failure.
    void after_sync(const Entry& entry, const Flight& flight, const SyncReply* reply,
                    const Zone::Access& zone);

    // These three look after the entry as if this worker had synced it last.
    void adopt(const Entry& entry, const Zone::Access& zone, Millis delay = 0);
    void hurry(const Entry& entry, const Zone::Access& zone);  // although its lease has not ended
    bool adopt_if_unsettled(const Entry& entry, const Zone::Access& zone);

    // What waited for Redis to come back is due now.
    void on_reconnection(Millis now);

    // The worker is about to exit, so it settles its brief leases now.
    void retire(Millis now);

    void run(Now now);

    [[nodiscard]] std::optional<Millis> next_due() const;
    [[nodiscard]] bool empty() const { return timers_.empty(); }
    [[nodiscard]] bool has_overdrafts() const { return overdrafts_ > 0; }

private:
    // Stale once the entry has been synced again.
    struct Timer {
        Millis due;
        Fingerprint key;
        Tokens unit;
        std::uint32_t incarnation;
        std::uint16_t sequence;
        std::uint8_t stand_tries;  // calls that may still be spent on getting a standing lease
        bool was_small;            // the lease, beside what was free
        bool has_overdraft;
        bool hurries = false;  // other nodes may be waiting for what it has to report
        std::optional<std::uint32_t> spent_when_reserved{};  // if the sync told of reservations

        bool operator>(const Timer& other) const { return due > other.due; }
    };

    // What a timer finds when it fires.
    enum class State : std::uint8_t {
        in_flight,  // a sync is under way
        settled,    // Redis knows all
        reserved,   // Redis knows all, and will have to hear that the reservations are still held
        spending,   // the lease has tokens left, and time
        due,        // it is synced now
        cut_off,    // it is synced when Redis is back
        abandoned,  // Redis is away, and will write the lease off
    };

    [[nodiscard]] static Timer timer_for(const Entry& entry, const Zone::Access& zone);
    [[nodiscard]] static std::optional<Purpose> purpose_for(const Entry& entry, const Timer& timer,
                                                            const Zone::Access& zone);
    [[nodiscard]] State state_of(const Entry& entry, const Timer& timer,
                                 std::optional<Purpose> purpose, const Zone::Access& zone) const;
    void schedule(Timer timer, Millis due);
    void fire(Timer timer, const Zone::Access& zone);

    Zone& zone_;
    const LimiterSettings& settings_;
    const SyncSender& sender_;
    OnDue on_due_;
    std::vector<Timer> timers_;   // a heap
    std::size_t overdrafts_ = 0;  // among them
    bool is_retiring_ = false;
};

}  // namespace headgate

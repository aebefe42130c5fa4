#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ngx_module/limiter/lease.hpp"
#include "ngx_module/limiter/sync_sender.hpp"
#include "shared/limits/notice.hpp"

namespace headgate {

// One worker's syncs. Any worker may sync any entry, and answer a notice about it. The one that
// synced last keeps a timer until the lease stands or is settled; if it goes, the Sweeper finds
// another.
class Syncer {
public:
    // `after_replies` runs when requests that wait may have their tokens.
    Syncer(Zone& zone, const LimiterSettings& settings, redis::Client& redis, Host& host,
           std::function<void()> after_replies);

    // These gather tasks for the next `run`. `serve` is false if Redis is out of reach.
    bool serve(const Charge& charge);
    void follow_up(const Charge& charge, Now now);
    void report(const Charge& charge, Now now);  // that has been settled
    void on_notice(Notice notice, const Addressee& addressee, Now now);
    void ask(const Entry& entry, Purpose purpose, const Zone::Access& zone);

    // Looks after the entry as if this worker had synced it last. Returns whether it needs that.
    bool adopt_if_unsettled(const Entry& entry, const Zone::Access& zone);

    // What waited for Redis to come back is due now.
    void on_reconnection(Millis now);

    // The worker is about to exit, so it settles its brief leases now.
    void retire(Millis now);

    // Sends what is due. Returns when the waiting requests should be tried again, if no reply to
    // this worker will prompt that.
    std::optional<Millis> run(Now now);

    // Waiting requests are about to state their needs anew.
    void forget_needs();

    [[nodiscard]] bool has_tasks() const { return !queue_.empty(); }
    [[nodiscard]] std::optional<Millis> next_due() const;

    // Syncs that are gathered or under way.
    [[nodiscard]] std::size_t backlog() const { return jobs_.size(); }
    [[nodiscard]] bool has_timers() const { return !timers_.empty(); }
    [[nodiscard]] bool has_overdrafts() const { return overdrafts_ > 0; }

private:
    struct Job {
        Fingerprint key{};
        CounterId counter{};
        std::string former_quota;
        bool of_consumer = false;
        std::optional<SyncTask> task;
        bool is_owed = false;  // no waiting request would ask for the task again
        int stand_tries = 0;
        int in_flight = 0;
    };

    // Stale once the entry has been synced again.
    struct Timer {
        Millis due;
        Fingerprint key;
        Tokens unit;
        std::uint32_t incarnation;
        std::uint16_t sequence;
        std::uint8_t stand_tries;  // calls that may still be spent on getting a standing lease
        bool was_slight;           // the lease was a small part of what was free
        bool has_overdraft;
        bool hurries = false;  // other nodes may be waiting for what it has to report
        std::optional<std::uint32_t> spent_when_reserved{};  // if the sync told of reservations

        bool operator>(const Timer& other) const { return due > other.due; }
    };

    Job& job_for(const Charge& charge);
    Job& job_for(const Entry& entry, const Zone::Access& zone);
    SyncTask& queue(Job& job, const SyncTask& task);
    void drop_if_done(const Job& job);

    [[nodiscard]] static Timer timer_for(const Entry& entry, const Zone::Access& zone);
    void adopt(const Entry& entry, const Zone::Access& zone);
    void schedule(Timer timer, Millis due);
    void tend(Timer timer, const Zone::Access& zone);
    [[nodiscard]] std::optional<Purpose> purpose_for(const Entry& entry, const Timer& timer,
                                                     const Zone::Access& zone) const;

    std::optional<Millis> start(Job& job, const SyncTask& task, const Zone::Access& zone);
    void on_reply(const Flight& flight, const SyncReply* reply);
    void watch_after_sync(const Entry& entry, const Flight& flight, const SyncReply* reply,
                          const Zone::Access& zone);

    Zone& zone_;
    const LimiterSettings& settings_;
    Host& host_;
    SyncSender sender_;
    std::unordered_map<std::uint64_t, Job> jobs_;  // by the key's tag, as the table has it
    std::vector<Job*> queue_;                      // those with a task
    std::vector<Flight> departures_;
    std::vector<Timer> timers_;  // a heap
    bool is_retiring_ = false;
    std::size_t first_syncs_in_flight_ = 0;
    std::size_t overdrafts_ = 0;  // among the timers
};

}  // namespace headgate

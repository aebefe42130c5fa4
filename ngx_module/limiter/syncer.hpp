#pragma once

#include <optional>
#include <queue>
#include <string>
#include <unordered_map>
#include <vector>

#include "ngx_module/limiter/host.hpp"
#include "ngx_module/limiter/lease.hpp"
#include "ngx_module/limiter/zone.hpp"

namespace headgate {

// One worker's dealings with Redis. Any worker may sync any entry. The one that did so last is its
// steward: it answers recalls, and settles the lease when it ends. If a steward dies, the next sync
// by another worker settles in its place, or the lease runs out in Redis.
class Syncer {
public:
    Syncer(Zone& zone, const LimiterSettings& settings, Host& host);

    // These gather errands for the next `run`. `serve` is false if Redis is out of reach.
    bool serve(const Charge& charge, const Fingerprint& entry_key);
    void renew(const Charge& charge, const Fingerprint& entry_key);
    void note_overdraft(const Charge& charge, const Fingerprint& entry_key, Millis now);

    void on_reply(const Flight& flight, const std::optional<SyncReply>& reply, Now now);
    void on_recall(const HolderId& holder, Now now);
    void on_reset(std::string_view name_start, Now now);

    // The worker is about to exit: leases go back now, and new ones cover only what waits.
    void retire(Millis now);

    // Sends what is due. Returns when the waiting requests should be tried again, if no reply to
    // this worker will prompt that.
    std::optional<Millis> run(Now now);

    // Waiting requests are about to state their needs anew.
    void forget_needs();

    [[nodiscard]] bool has_errands() const { return !errands_.empty(); }
    [[nodiscard]] std::optional<Millis> next_due() const;
    [[nodiscard]] bool idle() const { return records_.empty(); }

private:
    struct Record {
        Fingerprint entry_key{};
        Fingerprint share_bucket{};
        const Counter* counter = nullptr;
        std::string name;
        std::optional<Errand> errand;
        SyncRequest last;  // that this worker sent
        bool in_flight = false;
        bool recalled = false;
        bool slight = false;  // the lease is too small a part of its bucket to be worth settling
        Millis due = 0;
    };

    using Timer = std::pair<Millis, std::uint64_t>;  // stale unless the record is still due then

    Record& record_for(const Charge& charge, const Fingerprint& entry_key);
    Errand& errand_for(Record& record, Purpose purpose, Tokens unit);
    void schedule(Record& record, Millis due);
    bool tend(Record& record, Now now);
    std::optional<Millis> start(Record& record, const Errand& errand, Now now);

    Zone& zone_;
    const LimiterSettings& settings_;
    Host& host_;
    bool retiring_ = false;
    std::unordered_map<std::uint64_t, Record> records_;  // by the entry key's tag
    std::vector<std::uint64_t> errands_;
    std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
};

}  // namespace headgate

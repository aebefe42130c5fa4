#include "ngx_module/limiter/sync_sender.hpp"

#include <algorithm>
#include <utility>

#include "shared/callers/former_quota.hpp"

namespace headgate {
namespace {

// Keeps a call to about a millisecond of Redis's time.
constexpr std::size_t most_syncs_in_a_call = 64;

}  // namespace

struct SyncSender::Call {
    std::vector<Flight> flights;
    std::string ended_terms;
    std::vector<SyncReply> replies{};          // none if it failed
    std::vector<std::string> former_quotas{};  // their values, by flight; none if all are absent
    std::size_t replies_due = 1;
};

SyncSender::SyncSender(redis::Client& redis, const LimiterSettings& settings, Host& host,
                       OnReply on_reply, std::function<void()> after_replies)
    : redis_(redis),
      settings_(settings),
      host_(host),
      on_reply_(std::move(on_reply)),
      after_replies_(std::move(after_replies)) {}

bool SyncSender::can_reach(const Limit& limit, const CounterId& counter) const {
    return redis_.available(
        settings_.is_cluster ? counter_key(*settings_.redis, family_of(limit), counter) : "");
}

void SyncSender::send(std::vector<Flight> flights, const std::string& ended_terms) {
    host_.count_syncs(flights.size(), 0);
    // In a cluster the keys of a call must share a slot, which two counters hardly ever do.
    const std::size_t most = settings_.is_cluster ? 1 : most_syncs_in_a_call;
    const auto family = [](const Flight& flight) { return family_of(flight.request.limit); };
    while (!flights.empty()) {
        const LimitFamily first = family(flights.front());
        std::vector<Flight> others;
        std::vector<Flight> batch;
        batch.reserve(std::min(flights.size(), most));
        for (Flight& flight : flights) {
            (family(flight) == first ? batch : others).push_back(std::move(flight));
            if (batch.size() == most) {
                start(std::exchange(batch, {}), ended_terms);
            }
        }
        if (!batch.empty()) {
            start(std::move(batch), ended_terms);
        }
        flights = std::move(others);
    }
}

void SyncSender::start(std::vector<Flight> flights, const std::string& ended_terms) {
    const auto call = std::make_shared<Call>(Call{std::move(flights), ended_terms});
    const LimitFamily family = family_of(call->flights.front().request.limit);
    redis::Words keys;
    redis::Words arguments;
    keys.reserve(call->flights.size());
    arguments.reserve(call->flights.size() + 2);
    for (const Flight& flight : call->flights) {
        keys.push_back(counter_key(*settings_.redis, family, flight.counter));
        arguments.push_back(encode(flight.request));
    }
    arguments.push_back(settings_.redis->notices());
    arguments.push_back(ended_terms);
    read_former_quotas(call);
    redis_.run(script_for(family), std::move(keys), std::move(arguments),
               [this, call](const redis::Reply& reply) {
                   if (reply.ok()) {
                       call->replies = decode_sync_replies(reply.text);
                   } else if (reply.kind == redis::Reply::Kind::error) {
                       // The client logs a lost connection itself.
                       host_.complain("Redis refused a lease: " + reply.text);
                   }
                   count_down(call);
               });
}

// One that cannot be read now is taken in by a later sync.
void SyncSender::read_former_quotas(const std::shared_ptr<Call>& call) {
    for (std::size_t i = 0; i < call->flights.size(); ++i) {
        const std::string& key = call->flights[i].former_quota;
        if (key.empty() || !redis_.available(key)) {
            continue;
        }
        ++call->replies_due;
        redis_.call(key, {"GET", key}, [this, call, i](const redis::Reply& reply) {
            if (reply.kind == redis::Reply::Kind::string) {
                call->former_quotas.resize(call->flights.size());
                call->former_quotas[i] = reply.text;
            }
            count_down(call);
        });
    }
}

void SyncSender::count_down(const std::shared_ptr<Call>& call) {
    if (--call->replies_due > 0) {
        return;
    }
    if (call->replies.size() != call->flights.size()) {
        call->replies.clear();
        host_.count_syncs(0, call->flights.size());
    }
    for (std::size_t i = 0; i < call->flights.size(); ++i) {
        const SyncReply* reply = call->replies.empty() ? nullptr : &call->replies[i];
        if (reply != nullptr && reply->status == SyncStatus::newer_format) {
            host_.complain("Redis refused a lease: the counter was stored by a newer Headgate");
            host_.count_syncs(0, 1);
        }
        const bool holds =
            reply != nullptr && reply->status == SyncStatus::answered && inherit(*call, i);
        on_reply_(call->flights[i], holds ? reply : nullptr);
    }
    after_replies_();
}

// Returns whether the grant holds. It does not if Redis knew nothing of the former quota. A later
// change is taken in behind the grant, since a node that still makes them may never pause.
bool SyncSender::inherit(const Call& call, std::size_t index) {
    if (call.former_quotas.empty() || call.former_quotas[index].empty()) {
        return true;
    }
    const Flight& flight = call.flights[index];
    const std::string& value = call.former_quotas[index];
    const std::uint32_t inherited = call.replies[index].inherited;
    if (inherited != former_quota_stamp(value)) {
        redis_.run(script_for(LimitFamily::quota),
                   {counter_key(*settings_.redis, LimitFamily::quota, flight.counter)},
                   {encode_inheritance(flight.request.limit, flight.former_quota, value),
                    settings_.redis->notices(), call.ended_terms},
                   nullptr);
    }
    return inherited != 0;
}

}  // namespace headgate

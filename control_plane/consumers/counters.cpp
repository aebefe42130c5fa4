#include "control_plane/consumers/counters.hpp"

#include <netinet/in.h>

#include <cstring>
#include <thread>

#include "shared/limits/notice.hpp"
#include "shared/limits/sync.hpp"

namespace headgate {
namespace {

void announce_reset(Store& store, const std::string& start_of_names) {
    store.run(
        {"",
         {"PUBLISH", store.names().notices(), static_cast<char>(Notice::reset) + start_of_names}});
    // Workers do not confirm. With this head start, a request that follows the reply finds it done.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

Store::Call deletion(const std::string& counter) {
    return {counter, {"DEL", counter}};
}

Millis time_until_whole(const Limit& limit, const SyncReply& look) {
    if (limit.kind == LimitKind::rate) {
        return (look.owed + limit.amount - 1) / limit.amount;
    }
    return look.owed > 0 ? look.window_left : 0;
}

}  // namespace

std::string address_bytes(const IpAddress& address) {
    sockaddr_in6 socket{};
    socket.sin6_family = AF_INET6;
    std::memcpy(&socket.sin6_addr, address.bytes.data(), address.bytes.size());
    return std::string(caller_at(reinterpret_cast<const sockaddr&>(socket)).bytes);
}

std::vector<Allowance> look_at_counters(Store& store, const Caller& caller,
                                        std::span<const Plan> plans) {
    const std::string start = counters_of(store.names(), caller);
    std::vector<Allowance> allowances;
    std::vector<Store::Call> calls;
    for (const Plan& plan : plans) {
        for (const Limit& limit : plan.limits) {
            SyncRequest look;
            look.limit = limit;
            look.life = second_ms;
            allowances.push_back({&plan, limit});
            calls.push_back({start + counter_suffix(plan.name, limit),
                             {encode(look), "", store.names().notices()},
                             lease_script()});
        }
    }
    const auto replies = store.run_all(std::move(calls));
    for (std::size_t i = 0; i < replies.size(); ++i) {
        const auto look = decode_sync_reply(replies[i].text);
        if (!look) {
            throw Declined(Declined::Why::unavailable, "Redis gave no reading of a counter");
        }
        allowances[i].remaining = look->free;
        allowances[i].whole_in = time_until_whole(allowances[i].limit, *look);
    }
    return allowances;
}

void reset_counters(Store& store, const Caller& caller, std::span<const Plan> plans) {
    const std::string start = counters_of(store.names(), caller);
    std::vector<Store::Call> calls;
    for (const Plan& plan : plans) {
        for (const Limit& limit : plan.limits) {
            calls.push_back(deletion(start + counter_suffix(plan.name, limit)));
        }
    }
    store.run_all(std::move(calls));
    announce_reset(store, start);
}

void reset_all_counters(Store& store) {
    // With the digest spelt out, since another gateway's prefix may start as these names do.
    std::string glob = store.names().counters();
    for (std::size_t digits = short_digest("").size(); digits > 0; --digits) {
        glob += "[0-9a-f]";
    }
    glob += ":*";
    for (const std::string& shard : store.key_for_each_shard()) {
        for (std::string cursor; cursor != "0";) {
            const redis::Reply page = store.run(
                {shard, {"SCAN", cursor.empty() ? "0" : cursor, "MATCH", glob, "COUNT", "2000"}});
            cursor = page.elements.at(0).text;
            std::vector<Store::Call> calls;
            for (const redis::Reply& counter : page.elements.at(1).elements) {
                calls.push_back(deletion(counter.text));
            }
            store.run_all(std::move(calls));
        }
    }
    announce_reset(store, store.names().counters());
}

}  // namespace headgate

#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "ngx_module/nginx/timer.hpp"
#include "shared/redis/client.hpp"

namespace headgate::gateway {

// How often each path has been written to, in shared memory. That count is part of an answer's key,
// so a write leaves every caller's answers for the path out of reach, and nginx's cache drops them.
// Paths that share a count only lose answers early.
struct PathVersions {
    PathVersions() noexcept;

    // Its place in `counts`: the same on every node, and for every encoding of the path.
    static std::size_t slot_of(std::string_view path);

    // Random. It tells nodes apart, and also restarts, which the cache's files outlast.
    std::uint64_t id = 0;
    std::atomic<std::uint32_t> gaps = 0;  // in which any path may have been written to
    std::atomic<bool> in_use = false;
    std::array<std::atomic<std::uint32_t>, std::size_t{1} << 18U> counts{};
};

// One worker's part in telling the other nodes of writes. A notice is the sender's id and the
// slots, with spaces between them.
class WriteNotices {
public:
    WriteNotices(PathVersions& versions, redis::Client& redis, std::string channel);

    // One worker of a node is enough. Whatever was written before it listens counts as a gap.
    void listen();

    // At most one notice is on its way, and the next takes all that has collected meanwhile.
    void announce(std::size_t slot);

private:
    void send();
    void publish();
    void on_notice(std::string_view notice);

    PathVersions& versions_;
    redis::Client& redis_;
    std::string channel_;
    std::string sender_;
    std::set<std::size_t> unsent_;
    std::set<std::size_t> in_flight_;  // sent again and again, until Redis takes them
    BackgroundTimer retry_{[this] { publish(); }};
};

}  // namespace headgate::gateway

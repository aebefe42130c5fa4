#pragma once

// What a node and lua/lease.lua say to each other about one counter.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shared/limits/plan.hpp"

namespace headgate {

// One life of one table entry on one node.
struct HolderId {
    std::uint64_t tag = 0;
    std::uint32_t incarnation = 0;

    static constexpr std::size_t encoded_size = sizeof(tag) + sizeof(incarnation);

    bool operator==(const HolderId&) const = default;
};

struct Spend {
    Millis age = 0;  // the tokens were spent at least this long before the request was sent
    Tokens tokens = 0;
};

inline constexpr std::size_t spends_per_sync = 7;

struct SyncRequest {
    Limit limit;
    HolderId holder;
    Millis life = 0;      // how long the node answers recalls, and the longest lease
    Millis lease = 0;     // how long it wants to spend these tokens for
    Millis patience = 0;  // how long a recalled holder is waited for
    bool may_recall = false;
    bool flooded = false;  // the node is refusing requests, and will spend at once what it gets
    std::uint32_t sequence = 0;
    std::uint32_t spent_total = 0;  // in the holder's life; wraps
    Tokens overdraft = 0;  // spent without a lease and not yet acknowledged; or slots in use
    Tokens keep = 0;       // of earlier leases; the node gives up the rest
    Tokens unit = 1;       // tokens are of use in multiples of this
    Tokens need = 0;       // for requests that wait
    Tokens spare = 0;      // to hold for requests to come, kept tokens included
    std::array<Spend, spends_per_sync> spends{};  // since the last request, newest first
};

struct SyncReply {
    Tokens held = 0;        // kept and granted, before what was spent since the request left
    Tokens free = 0;        // left in Redis
    std::int64_t owed = 0;  // debt and others' leases; for a rate, in tokens times its period
    Millis lease = 0;       // counted from when the request was sent
    Millis window_left = 0;
    Millis ask_again = 0;  // not zero while a recall is under way
    bool others_may_return = false;
    bool recalled = false;

    bool operator==(const SyncReply&) const = default;
};

std::string_view lease_script();

std::string encode(const SyncRequest& request);
std::string encode(const HolderId& holder);
HolderId decode_holder(std::string_view bytes);  // the first `encoded_size` of them
std::optional<SyncReply> decode_sync_reply(std::string_view bytes);

}  // namespace headgate

#pragma once

// What a node and the scripts in lua/limits/ say to each other about one counter.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/limits/heartbeat.hpp"
#include "shared/limits/plan.hpp"

namespace headgate {

// One life of one table entry on one node.
struct HolderId {
    std::uint64_t tag = 0;
    std::uint32_t place = 0;
    std::uint32_t incarnation = 0;

    bool operator==(const HolderId&) const = default;
};

// As an age. Redis rounds its time down.
inline constexpr Millis within_this_millisecond = -1;

struct Spend {
    Millis age = 0;  // the tokens were spent at least this long before the request was sent
    Tokens tokens = 0;
};

inline constexpr std::size_t spends_per_sync = 7;

enum class SyncAction : std::uint8_t {
    sync,
    look,     // changes nothing, and has the holders report
    reset,    // makes the counter whole
    inherit,  // see shared/callers/former_quota.hpp
    top_up,   // of credits
};

// What a node gives back of a quota that it had reported as spent.
struct Refunds {
    std::uint32_t window = 0;  // in which it was spent
    std::uint32_t total = 0;   // in the holder's life; wraps
    // For a Redis that has forgotten the holder: what was in no earlier request, and what the node
    // cannot have spent again.
    std::uint32_t fresh = 0;
};

// A slice has so many parts in this many of its limit's rate.
inline constexpr std::uint16_t rate_shares = 1024;

enum class SliceAction : std::uint8_t {
    none,  // the node has used no slice that Redis still counts as its own
    give_back,
    keep,
    keep_strained,  // the caller has turned busy: recall all slices
};

// The last use of a slice that is given back. It had `left` at one time and then spent some more,
// each in tokens times the period, and at least so long ago. Redis counts it as back in the pool
// from the first, which wins the caller the refill that the slice has not used since.
struct SliceReport {
    std::int64_t left = 0;
    std::int64_t spent = 0;
    Millis left_age = within_this_millisecond;
    Millis spent_age = within_this_millisecond;
};

struct SliceRequest {
    SliceAction action = SliceAction::none;
    Tokens burst = 0;  // of the slice to keep; or else of the one that is wanted, if any
    std::uint16_t share = 0;
    bool entitled = false;  // it wants no more than its even part of the fleet's limit
    double load = 0;        // the part of the rate that this node's requests use
    SliceReport report{};   // of a slice that is kept, only what it has left
};

struct SyncRequest {
    SyncAction action = SyncAction::sync;
    Limit limit;
    HolderId holder;
    Millis life = second_ms;  // how long the node answers recalls of a brief lease
    Millis lease = 0;         // how long it wants to spend these tokens for, unless they stand
    Millis patience = 0;  // how long a recalled holder is waited for; of a look, since the first
    bool may_recall = false;
    bool flooded = false;  // the node is refusing requests, and will spend at once what it gets
    std::uint16_t sequence = 0;
    TermId term = 0;                // not zero: a standing lease is wanted
    std::uint32_t spent_total = 0;  // in the holder's life; wraps
    Tokens overdraft = 0;           // spent without a lease, and not yet acknowledged
    Tokens keep = 0;                // of earlier leases; the node gives up the rest
    Tokens unit = 1;                // tokens are of use in multiples of this
    Tokens need = 0;                // for requests that wait
    Tokens spare = 0;               // to hold for requests to come, kept tokens included
    Tokens reserved = 0;            // by requests in progress; held besides all of the above

    Refunds refunds;                              // of a quota
    SliceRequest slice;                           // of a rate
    std::array<Spend, spends_per_sync> spends{};  // of a rate, since the last request; newest first
    Tokens in_use = 0;                            // of concurrency
};

enum class SyncStatus : std::uint8_t {
    answered,
    overtaken,  // a later request of this holder came first
    newer_format,
    id_taken,  // by a top-up of another amount
    too_much,  // the balance would pass the highest
};

struct SyncReply {
    SyncStatus status = SyncStatus::answered;
    Tokens held = 0;        // kept and granted, before what was spent since the request left
    Tokens free = 0;        // left in Redis
    std::int64_t owed = 0;  // debt and others' tokens; for a rate, in tokens times its period
    Millis lease = 0;       // counted from when the request was sent
    Millis window_left = 0;
    Millis ask_again = 0;  // not zero while holders are answering a notice
    bool others_may_return = false;
    bool recalled = false;
    bool standing = false;        // for a rate: `held` is the burst of a slice
    std::uint32_t inherited = 0;  // the stamp of the former quota that was taken in last
    std::uint32_t window = 0;     // sets a quota's window apart from those before and after
};

std::string_view script_for(LimitFamily family);

std::string encode(const SyncRequest& request);

// For the script of credits, whose second key is then the hash of the balance's top-ups.
std::string encode_top_up(Tokens amount, std::string_view id);

// One for each request of the call. Empty unless the bytes are a whole number of replies.
std::vector<SyncReply> decode_sync_replies(std::string_view bytes);

// A holder that a notice is for, as of the latest sync that Redis had from it.
struct Addressee {
    HolderId holder;
    std::uint16_t sequence;
};

// From what follows the first byte of a notice.
std::vector<Addressee> decode_addressees(std::string_view bytes);

}  // namespace headgate

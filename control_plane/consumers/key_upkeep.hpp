#pragma once

#include "control_plane/store/store.hpp"

namespace headgate {

// Where in the index of keys the backfill goes on. All control planes share it.
std::string backfill_cursor(const RedisNames& names);

// A control plane of release 0.1.0 changes keys without logging it. It is known by the length of
// its id among the nodes.
inline constexpr std::size_t unlogged_node_id_digits = 16;

// Whether one is running. Throws Declined.
bool has_unlogged_node(Store& store);

// Keeps up what the nodes' key caches rely on: starts the key log, says in it when it cannot be
// trusted, and completes the records of keys that release 0.1.0 stored.
class KeyUpkeep {
public:
    KeyUpkeep(Loop& loop, redis::Client& client, RedisNames names);

    void start() { run_round(); }

private:
    void run_round();
    void work_in_background(redis::Words unlogged_nodes);

    Loop& loop_;
    redis::Client& client_;
    RedisNames names_;
    Millis records_due_ = 0;
    Timer next_round_;  // pending unless a round is under way
};

}  // namespace headgate

#pragma once

// lua/lease.lua in C++, so that the simulator needs no server. A black-box test feeds both the same
// calls and compares every reply.

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shared/limits/sync.hpp"

namespace headgate::simulator {

struct ScriptResult {
    std::optional<SyncReply> reply;
    std::vector<HolderId> recalled;
    Millis ttl = 0;  // zero if nothing was stored
    bool began_window = false;
};

class RedisModel {
public:
    ScriptResult sync(const std::string& name, const SyncRequest& request, Millis clock);

    struct Holder {
        HolderId id;
        std::uint32_t sequence = 0;
        std::uint32_t reported = 0;
        Tokens held = 0;
        Millis ends = 0;
        Millis answers_until = 0;
        Millis recalled_at = 0;
        Millis sheltered_until = 0;
    };

    struct State {
        Millis expires = 0;
        Millis last_call = 0;
        Millis skew = 0;
        std::int64_t debt = 0;
        Millis mark = 0;
        std::vector<std::pair<Millis, Tokens>> spends;
        std::vector<Holder> holders;
    };

private:
    std::unordered_map<std::string, State> counters_;
};

}  // namespace headgate::simulator

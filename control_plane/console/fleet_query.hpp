#pragma once

#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "control_plane/console/presence.hpp"

namespace headgate {

// Puts a question to every node, over Redis's channels. Nothing is stored, and while nobody asks
// nothing is sent.
class FleetQuery {
public:
    struct Answers {
        std::map<std::string, Json> by_node{};  // by host and listener
        std::size_t missing = 0;                // running nodes that gave none in time
    };

    using Reply = std::function<void(Json answer)>;

    // Must reply once. Null stands for no answer, as to a question of a later release.
    using Answerer = std::function<void(const Json& question, Reply)>;

    FleetQuery(const Node& node, Presence& presence, Answerer answerer);

    void start();

    // This node's own answer does not depend on Redis, and is always waited for.
    void ask(Json question, std::function<void(const Answers&)> done);

private:
    struct Round {
        std::function<void(const Answers&)> done;
        Millis deadline;
        std::set<std::string> awaited;  // ids
        Answers answers{};
    };

    [[nodiscard]] std::string channel(std::string_view name) const;
    [[nodiscard]] Json envelope(std::uint64_t round, Json answer) const;
    void on_question(const Json& message);
    void on_answer(const Json& message);
    void finish_rounds();

    const Node& node_;
    Presence& presence_;
    Answerer answerer_;
    std::map<std::uint64_t, Round> rounds_;
    std::uint64_t last_round_ = 0;
    Timer timer_;
};

}  // namespace headgate

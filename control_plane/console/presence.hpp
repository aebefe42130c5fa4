#pragma once

#include "control_plane/api/node.hpp"

namespace headgate {

// A running node reports more often than this.
inline constexpr double silent_after_seconds = 15;

// Keeps this node's report in Redis, and reads the others'. No routing or limit depends on them.
class Presence {
public:
    // `on_report` runs each time that a report is made.
    Presence(const Node& node, Task on_report);

    void start();

    // Takes the node off the list, where one that dies stays a while and shows as silent.
    // `done` runs once Redis has answered, or has failed to.
    void leave(Task done);

    // Ahead of its time. `stored` runs once Redis has the report, or has failed.
    void announce(Task stored);

    // An array of `FleetNode` in admin.openapi.yaml. Just this node if Redis does not answer.
    void list(std::function<void(Json nodes)> done);

    [[nodiscard]] const std::string& id() const { return id_; }

    // As in the latest report; empty if there was none.
    [[nodiscard]] const std::string& problem() const { return problem_; }

private:
    const Node& node_;
    Task on_report_;
    std::string key_;
    std::string id_;  // new at each start, since machines may share a name
    Millis started_at_;
    std::string report_;  // the latest
    std::string problem_;
    Millis reported_at_ = 0;
    bool present_ = false;
    Timer next_report_;
};

}  // namespace headgate

#pragma once

#include "control_plane/api/node.hpp"

namespace headgate {

// Keeps this node's report in Redis, and reads the others'. No routing or limit depends on them.
class Presence {
public:
    // `on_report` runs each time that a report is sent.
    Presence(const Node& node, Task on_report);

    void start();

    // Takes the node off the list, where one that dies stays a while and shows as silent.
    void leave();

    // An array of `FleetNode` in admin.openapi.yaml. Just this node if Redis does not answer.
    void list(std::function<void(Json nodes)> done);

private:
    void announce();

    const Node& node_;
    Task on_report_;
    std::string key_;
    std::string id_;  // new at each start, since machines may share a name
    Millis started_at_;
    std::string report_;  // the latest
    Millis reported_at_ = 0;
    bool present_ = false;
    Timer next_report_;
};

}  // namespace headgate

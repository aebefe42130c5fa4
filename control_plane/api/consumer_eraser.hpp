#pragma once

#include <deque>

#include "control_plane/api/store_jobs.hpp"

namespace headgate {

// Erases a consumer in two steps: its keys, and the rest once the nodes have stopped serving those
// and have sent their usage. Its record goes last, so an erasure that was cut short can be
// repeated.
class ConsumerEraser {
public:
    explicit ConsumerEraser(const Node& node)
        : node_(node), timer_(node.loop, [this] { finish_oldest(); }) {}

    void erase(const Request& request, const Respond& respond);

private:
    struct Erasure {
        Millis due;
        Request request;
        Respond respond;
    };

    void finish_oldest();

    const Node& node_;
    std::deque<Erasure> waiting_;
    Timer timer_;
};

}  // namespace headgate

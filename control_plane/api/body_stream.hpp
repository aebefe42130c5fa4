#pragma once

#include <chrono>
#include <memory>

#include "control_plane/api/http.hpp"
#include "control_plane/system/work_queue.hpp"

namespace headgate {

// Runs a response's `stream` in the background, at most one piece ahead of the reader. It
// may wait for the loop, which a reader that has to end with the daemon cannot afford.
class BodyStream {
public:
    enum class State : std::uint8_t { running, complete, failed, abandoned };

    struct Piece {
        std::string text;
        State state;  // after this text
    };

    BodyStream(WorkQueue& producers, std::function<void(const Write&)> produce);
    ~BodyStream();  // the producer's next write throws
    BodyStream(const BodyStream&) = delete;
    BodyStream& operator=(const BodyStream&) = delete;

    // The text is empty if none came in time.
    Piece take(std::chrono::milliseconds patience);

private:
    struct Handover;

    std::shared_ptr<Handover> handover_;
};

}  // namespace headgate

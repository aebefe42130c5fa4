#include "control_plane/api/body_stream.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "control_plane/system/log.hpp"

namespace headgate {

struct BodyStream::Handover {
    std::mutex mutex;
    std::condition_variable changed;
    Piece piece{{}, State::running};

    void write(std::string_view text) {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return piece.text.empty() || piece.state == State::abandoned; });
        if (piece.state == State::abandoned) {
            throw std::runtime_error("its reader has left");
        }
        if (!text.empty()) {
            piece.text = text;
            changed.notify_all();
        }
    }

    void end(State state) {
        const std::lock_guard lock(mutex);
        piece.state = state;
        changed.notify_all();
    }
};

BodyStream::BodyStream(WorkQueue& producers, std::function<void(const Write&)> produce)
    : handover_(std::make_shared<Handover>()) {
    producers.run(
        [handover = handover_, produce = std::move(produce)] {
            produce([&](std::string_view text) { handover->write(text); });
        },
        [handover = handover_](std::future<void> result) {
            try {
                result.get();
                handover->end(State::complete);
            } catch (const std::exception& error) {
                logging::warning("a report was cut short: {}", error.what());
                handover->end(State::failed);
            }
        });
}

BodyStream::~BodyStream() {
    handover_->end(State::abandoned);
}

BodyStream::Piece BodyStream::take(std::chrono::milliseconds patience) {
    std::unique_lock lock(handover_->mutex);
    Piece& piece = handover_->piece;
    handover_->changed.wait_for(
        lock, patience, [&] { return !piece.text.empty() || piece.state != State::running; });
    handover_->changed.notify_all();
    return {std::exchange(piece.text, {}), piece.state};
}

}  // namespace headgate

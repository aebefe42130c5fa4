#include "control_plane/store/store.hpp"

#include <algorithm>
#include <span>

namespace headgate {
namespace {

// Small enough for heartbeats and leases to be served between two rounds.
constexpr std::size_t calls_per_round = 1000;

struct Round {
    std::vector<Store::Call> calls;
    std::vector<redis::Reply> replies;
    std::size_t answered = 0;
    std::promise<std::vector<redis::Reply>> done;
};

void send_round(redis::Client& client, const std::shared_ptr<Round>& round) {
    round->replies.resize(round->calls.size());
    for (std::size_t i = 0; i < round->calls.size(); ++i) {
        Store::Call& call = round->calls[i];
        redis::OnReply take = [round, i](const redis::Reply& reply) {
            round->replies[i] = reply;
            if (++round->answered == round->replies.size()) {
                round->done.set_value(std::move(round->replies));
            }
        };
        if (call.script.empty()) {
            client.call(call.key, std::move(call.words), std::move(take));
        } else {
            call.more_keys.insert(call.more_keys.begin(), call.key);
            client.run(call.script, std::move(call.more_keys), std::move(call.words),
                       std::move(take));
        }
    }
}

}  // namespace

std::vector<redis::Reply> Store::run_all(std::vector<Call> calls) {
    std::vector<redis::Reply> replies;
    while (replies.size() < calls.size()) {
        auto round = std::make_shared<Round>();
        const auto rest = std::span(calls).subspan(replies.size());
        std::ranges::move(rest.first(std::min(rest.size(), calls_per_round)),
                          std::back_inserter(round->calls));
        auto done = round->done.get_future();
        // A loop that has ended drops the round, and the wait then throws.
        post_([client = client_, round = std::move(round)] { send_round(*client, round); });
        for (redis::Reply& reply : done.get()) {
            if (!reply.ok()) {
                throw Declined(Declined::Why::unavailable,
                               (reply.text.starts_with("Redis") ? "" : "Redis: ") + reply.text);
            }
            replies.push_back(std::move(reply));
        }
    }
    return replies;
}

}  // namespace headgate

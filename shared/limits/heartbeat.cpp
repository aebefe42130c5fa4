#include "shared/limits/heartbeat.hpp"

#include "embedded/term_lua.hpp"
#include "shared/limits/wire.hpp"

namespace headgate {

std::string_view term_script() {
    return embedded::term_lua;
}

std::string encode(const Heartbeat& heartbeat) {
    std::string bytes;
    wire::put<double>(bytes, static_cast<int>(heartbeat.action), heartbeat.term, term_length,
                      standing_life + minute_ms, most_ended_terms);
    return bytes;
}

std::optional<HeartbeatReply> decode_heartbeat_reply(std::string_view bytes) {
    constexpr std::size_t head_size = 3 * sizeof(double);
    constexpr std::size_t ending_size = 2 * sizeof(double);
    if (bytes.size() < head_size || (bytes.size() - head_size) % ending_size != 0) {
        return std::nullopt;
    }
    HeartbeatReply reply;
    reply.lasts = wire::take_whole(bytes) != 0;
    reply.nodes = wire::take_whole(bytes);
    reply.clock = wire::take_whole(bytes);
    while (!bytes.empty()) {
        reply.ended.push_back(
            {static_cast<TermId>(wire::take_whole(bytes)), wire::take_whole(bytes)});
    }
    return reply;
}

std::string encode(std::span<const EndedTerm> ended, Millis clock) {
    // A counter is swept for the holders of ended terms whenever this differs from last time.
    std::uint32_t stamp = 0;
    for (const EndedTerm& ending : ended) {
        stamp += static_cast<std::uint32_t>(ending.term);
    }
    std::string bytes;
    wire::put<double>(bytes, stamp, clock);
    for (const EndedTerm& ending : ended) {
        wire::put<double>(bytes, ending.term, ending.at);
    }
    return bytes;
}

}  // namespace headgate

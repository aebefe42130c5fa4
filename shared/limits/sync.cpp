#include "shared/limits/sync.hpp"

#include <bit>
#include <cstring>

#include "embedded/lease_lua.hpp"

namespace headgate {
namespace {

static_assert(std::endian::native == std::endian::little, "the script reads little-endian doubles");

template <typename... Numbers>
void append_doubles(std::string& bytes, Numbers... numbers) {
    const std::array values{static_cast<double>(numbers)...};
    bytes.append(reinterpret_cast<const char*>(values.data()), sizeof(values));
}

}  // namespace

std::string_view lease_script() {
    return embedded::lease_lua;
}

std::string encode(const SyncRequest& request) {
    const Limit& limit = request.limit;
    std::string bytes;
    append_doubles(bytes, static_cast<int>(limit.kind), limit.amount, limit.capacity, limit.period,
                   request.life, request.lease, request.patience, request.may_recall,
                   request.flooded, request.sequence, request.spent_total, request.overdraft,
                   request.keep, request.unit, request.need, request.spare);
    for (const Spend& spend : request.spends) {
        if (spend.tokens > 0) {
            append_doubles(bytes, spend.age, spend.tokens);
        }
    }
    return bytes;
}

std::string encode(const HolderId& holder) {
    std::string bytes(HolderId::encoded_size, '\0');
    std::memcpy(bytes.data(), &holder.tag, sizeof(holder.tag));
    std::memcpy(bytes.data() + sizeof(holder.tag), &holder.incarnation, sizeof(holder.incarnation));
    return bytes;
}

HolderId decode_holder(std::string_view bytes) {
    HolderId holder;
    std::memcpy(&holder.tag, bytes.data(), sizeof(holder.tag));
    std::memcpy(&holder.incarnation, bytes.data() + sizeof(holder.tag), sizeof(holder.incarnation));
    return holder;
}

std::optional<SyncReply> decode_sync_reply(std::string_view bytes) {
    std::array<double, 8> values{};
    if (bytes.size() != sizeof(values)) {
        return std::nullopt;
    }
    std::memcpy(values.data(), bytes.data(), sizeof(values));
    const auto whole = [&](std::size_t i) { return static_cast<std::int64_t>(values.at(i)); };
    return SyncReply{.held = whole(0),
                     .free = whole(1),
                     .owed = whole(2),
                     .lease = whole(3),
                     .window_left = whole(4),
                     .ask_again = whole(5),
                     .others_may_return = whole(6) != 0,
                     .recalled = whole(7) != 0};
}

}  // namespace headgate

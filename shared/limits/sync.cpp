#include "shared/limits/sync.hpp"

#include "embedded/concurrency_lua.hpp"
#include "embedded/credits_lua.hpp"
#include "embedded/quota_lua.hpp"
#include "embedded/rate_lua.hpp"
#include "shared/limits/wire.hpp"

namespace headgate {
namespace {

constexpr std::size_t sync_reply_size = (8 * sizeof(double)) + 4;
constexpr std::size_t usual_request_size = 160;

void put_rate_fields(std::string& bytes, const SyncRequest& request) {
    const SliceRequest& slice = request.slice;
    wire::put<std::uint8_t>(bytes, slice.action);
    wire::put<std::uint32_t>(bytes, slice.burst);
    wire::put<std::uint16_t>(bytes, slice.share);
    wire::put<std::uint8_t>(bytes, slice.entitled);
    wire::put<double>(bytes, slice.load, slice.report.left, slice.report.spent);
    wire::put<std::int32_t>(bytes, slice.report.left_age, slice.report.spent_age);
    for (const Spend& spend : request.spends) {
        if (spend.tokens > 0) {
            wire::put<double>(bytes, spend.age, spend.tokens);
        }
    }
}

SyncReply take_reply(std::string_view& bytes) {
    // The members of a braced list are evaluated in order.
    return {.status = wire::take<SyncStatus>(bytes),
            .held = wire::take_whole(bytes),
            .free = wire::take_whole(bytes),
            .owed = wire::take_whole(bytes),
            .lease = wire::take_whole(bytes),
            .window_left = wire::take_whole(bytes),
            .ask_again = wire::take_whole(bytes),
            .others_may_return = wire::take<std::uint8_t>(bytes) != 0,
            .recalled = wire::take<std::uint8_t>(bytes) != 0,
            .standing = wire::take<std::uint8_t>(bytes) != 0,
            .inherited = static_cast<std::uint32_t>(wire::take_whole(bytes)),
            .window = static_cast<std::uint32_t>(wire::take_whole(bytes))};
}

}  // namespace

std::string_view script_for(LimitFamily family) {
    switch (family) {
        case LimitFamily::rate: return embedded::rate_lua;
        case LimitFamily::quota: return embedded::quota_lua;
        case LimitFamily::credits: return embedded::credits_lua;
        case LimitFamily::concurrency: break;
    }
    return embedded::concurrency_lua;
}

std::string encode(const SyncRequest& request) {
    const Limit& limit = request.limit;
    std::string bytes;
    bytes.reserve(usual_request_size);
    wire::put<HolderId>(bytes, request.holder);
    wire::put<std::uint8_t>(bytes, request.action, limit.kind);
    wire::put<double>(bytes, limit.amount, limit.capacity,
                      limit.kind == LimitKind::monthly_quota ? limit.first_day : limit.period);
    wire::put<std::uint32_t>(bytes, request.life, request.lease, request.patience);
    wire::put<std::uint8_t>(bytes, request.may_recall, request.flooded);
    wire::put<std::uint16_t>(bytes, request.sequence);
    wire::put<double>(bytes, request.term);
    wire::put<std::uint32_t>(bytes, standing_life, request.spent_total, request.overdraft,
                             request.keep, request.unit, request.need, request.spare);
    wire::put<double>(bytes, request.reserved);
    switch (family_of(limit)) {
        case LimitFamily::rate: put_rate_fields(bytes, request); break;
        case LimitFamily::concurrency: wire::put<std::uint32_t>(bytes, request.in_use); break;
        case LimitFamily::quota:
            wire::put<std::uint32_t>(bytes, request.refunds.window, request.refunds.total,
                                     request.refunds.fresh);
            break;
        case LimitFamily::credits: break;
    }
    return bytes;
}

std::string encode_top_up(Tokens amount, std::string_view id) {
    SyncRequest request;
    request.action = SyncAction::top_up;
    request.limit = credits_limit;
    std::string bytes = encode(request);
    wire::put<double>(bytes, amount);
    return bytes.append(id);
}

std::vector<SyncReply> decode_sync_replies(std::string_view bytes) {
    std::vector<SyncReply> replies;
    if (bytes.size() % sync_reply_size == 0) {
        replies.reserve(bytes.size() / sync_reply_size);
        while (!bytes.empty()) {
            replies.push_back(take_reply(bytes));
        }
    }
    return replies;
}

std::vector<Addressee> decode_addressees(std::string_view bytes) {
    std::vector<Addressee> addressees;
    while (bytes.size() >= sizeof(HolderId) + sizeof(Addressee::sequence)) {
        addressees.push_back({wire::take<HolderId>(bytes), wire::take<std::uint16_t>(bytes)});
    }
    return addressees;
}

}  // namespace headgate

#include "shared/callers/former_quota.hpp"

#include <cstring>

#include "shared/limits/sync.hpp"
#include "shared/limits/wire.hpp"

namespace headgate {
namespace {

std::uint32_t number_for(std::string_view bytes) {
    std::uint32_t number = 0;
    std::memcpy(&number, digest_of(bytes).data(), sizeof(number));
    return number | 1U;
}

}  // namespace

std::string former_quota_key(const RedisNames& names, const Caller& caller,
                             std::string_view suffix) {
    return (names.former_counters() + caller_digest(caller) + ':').append(suffix);
}

std::uint32_t former_quota_stamp(std::string_view value) {
    return number_for(value);
}

std::string encode_inheritance(const Limit& limit, std::string_view former_key,
                               std::string_view value) {
    SyncRequest request;
    request.action = SyncAction::inherit;
    request.limit = limit;
    std::string bytes = encode(request);
    wire::put<double>(bytes, number_for(former_key), former_quota_stamp(value));
    return bytes.append(value);
}

}  // namespace headgate

#pragma once

// The migration of quotas from format 1. Such a counter stays where it is until its window ends, so
// that nodes which are not upgraded yet can go on with it. Whoever syncs or looks at a quota reads
// its former counter too, and has lua/limits/quota.lua take in any change.

#include <cstdint>
#include <string>
#include <string_view>

#include "shared/callers/names.hpp"

namespace headgate {

// `suffix` is the counter_suffix.
std::string former_quota_key(const RedisNames& names, const Caller& caller,
                             std::string_view suffix);

// What SyncReply::inherited is once that value has been taken in. Never zero.
std::uint32_t former_quota_stamp(std::string_view value);

// In place of an encoded SyncRequest.
std::string encode_inheritance(const Limit& limit, std::string_view former_key,
                               std::string_view value);

}  // namespace headgate

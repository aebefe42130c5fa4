#pragma once

// The keys and consumers in Redis; docs/storage.md describes the records. Everything here throws
// Declined when Redis fails, or holds a record of a newer format.

#include <span>

#include "control_plane/consumers/api_key.hpp"
#include "control_plane/store/store.hpp"

namespace headgate {

struct Addition {
    enum class Outcome : std::uint8_t { added, known, refused };

    Outcome outcome = Outcome::added;
    std::string cause{};  // of a refusal
};

// Stores the keys that are new, and the consumers that are. A known key stays as it is, except that
// it can become revoked. It is refused if it comes with another consumer or expiry, and so is a new
// key whose consumer is on another plan.
std::vector<Addition> add_keys(Store& store, std::span<const ApiKey> keys);

std::optional<ApiKey> find_key(Store& store, const std::string& id);

// Each gives the key as it then is, or nothing if there is none.
std::optional<ApiKey> revoke_key(Store& store, const std::string& id, Millis now);
std::optional<ApiKey> set_expiry(Store& store, const std::string& id, std::optional<Millis> when);

struct KeyPage {
    std::vector<ApiKey> keys;
    std::string next;  // where the next page starts; empty after the last
};

// By consumer and id. `consumer` is empty for all of them, and `after` for the first page.
KeyPage list_keys(Store& store, std::string_view consumer, std::string_view after,
                  std::size_t most);

// For one page of keys, as `list_keys` would choose it: makes each record's copy of the plan right,
// and lists the id of one that had no copy. Returns where the next page starts.
std::string complete_keys(Store& store, std::string_view consumer, std::string_view after);

// The plan of each; empty for one that does not exist.
std::vector<std::string> plans_of(Store& store, std::span<const std::string> consumers);

// False if there is no such consumer.
bool move_consumer(Store& store, const std::string& consumer, const std::string& plan);

}  // namespace headgate

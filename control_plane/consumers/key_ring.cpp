#include "control_plane/consumers/key_ring.hpp"

#include <set>

#include <fmt/core.h>

#include "embedded/record_lua.hpp"
#include "shared/callers/records.hpp"
#include "shared/redis/resp.hpp"

namespace headgate {
namespace {

using Calls = std::vector<Store::Call>;

// A sorted set of "CONSUMER\tID". A tab sorts before every character of a name.
std::string key_index(const RedisNames& names) {
    return names.prefix() + ":keys1";
}

Store::Call read_record(const std::string& record) {
    return {record, {"HGETALL", record}};
}

Store::Call change_record(const char* how, std::string record, redis::Words fields) {
    fields.insert(fields.begin(), {how, std::string(caller_record_format)});
    return {std::move(record), std::move(fields), embedded::record_lua};
}

// Empty if the field or the record is absent.
const std::string& text_in(const redis::Reply& record, std::string_view name) {
    if (!record.elements.empty() && redis::field(record, "format").text != caller_record_format) {
        throw Declined(Declined::Why::conflict, "a newer Headgate stored this key or consumer");
    }
    return redis::field(record, name).text;
}

std::string number_or_empty(const std::optional<Millis>& number) {
    return number ? std::to_string(*number) : "";
}

// Leaves out the ids whose record is absent.
std::vector<ApiKey> keys_in(Store& store, std::span<const std::string> ids,
                            std::span<const redis::Reply> records) {
    std::vector<ApiKey> keys;
    std::vector<std::string> consumers;
    for (std::size_t i = 0; i < ids.size(); ++i) {
        const auto time = [&](const char* name) { return whole_number(text_in(records[i], name)); };
        if (const std::string& consumer = text_in(records[i], "consumer"); !consumer.empty()) {
            keys.push_back({ids[i], consumer, "", time("created").value_or(0), time("expires"),
                            time("revoked")});
            consumers.push_back(consumer);
        }
    }
    std::vector<std::string> plans = plans_of(store, consumers);
    for (std::size_t i = 0; i < keys.size(); ++i) {
        keys[i].plan = std::move(plans[i]);
    }
    return keys;
}

std::optional<ApiKey> one_key(Store& store, const std::string& id, Store::Call call) {
    std::vector<ApiKey> keys = keys_in(store, {&id, 1}, store.run_all({std::move(call)}));
    return keys.empty() ? std::nullopt : std::optional(std::move(keys.front()));
}

// Takes keys through the steps of being added. The records lie on different shards, so the order
// is what keeps them sound: a key's record comes last, and a key that works is always listed.
class Adder {
public:
    Adder(Store& store, std::span<const ApiKey> keys)
        : store_(store), keys_(keys), results_(keys.size()) {}

    std::vector<Addition> run() {
        look_for_keys();
        create_consumers();
        index_keys();
        create_keys();
        revoke_known_keys();
        return std::move(results_);
    }

private:
    using Outcome = Addition::Outcome;

    // One round, with the call that `make` gives for each key that is not refused.
    template <typename Make, typename Take>
    void for_each_key(Make make, Take take) {
        Calls calls;
        std::vector<std::size_t> callers;
        for (std::size_t i = 0; i < keys_.size(); ++i) {
            if (results_[i].outcome != Outcome::refused) {
                calls.push_back(make(keys_[i]));
                callers.push_back(i);
            }
        }
        const auto replies = store_.run_all(std::move(calls));
        for (std::size_t i = 0; i < replies.size(); ++i) {
            take(keys_[callers[i]], replies[i], results_[callers[i]]);
        }
    }

    [[nodiscard]] std::string record_of(const ApiKey& key) const {
        return key_record(store_.names(), key.id);
    }

    static void check_owner(const ApiKey& key, const std::string& owner, Addition& result) {
        if (owner != key.consumer) {
            result = {Outcome::refused, fmt::format("the key belongs to \"{}\"", owner)};
        }
    }

    void look_for_keys() {
        for_each_key([&](const ApiKey& key) { return read_record(record_of(key)); },
                     [](const ApiKey& key, const redis::Reply& record, Addition& result) {
                         if (const std::string& owner = text_in(record, "consumer");
                             !owner.empty()) {
                             result.outcome = Outcome::known;
                             check_owner(key, owner, result);
                         }
                     });
    }

    void create_consumers() {
        for_each_key(
            [&](const ApiKey& key) {
                return change_record("create", consumer_record(store_.names(), key.consumer),
                                     {"plan", key.plan});
            },
            [](const ApiKey& key, const redis::Reply& record, Addition& result) {
                const std::string& plan = text_in(record, "plan");
                if (plan != key.plan && result.outcome == Outcome::added) {
                    result = {Outcome::refused,
                              fmt::format(R"("{}" is on the plan "{}": move it to "{}" first)",
                                          key.consumer, plan, key.plan)};
                }
            });
    }

    void index_keys() {
        const std::string index = key_index(store_.names());
        for_each_key(
            [&](const ApiKey& key) {
                return Store::Call{index, {"ZADD", index, "0", key.consumer + '\t' + key.id}};
            },
            [](const ApiKey&, const redis::Reply&, Addition&) {});
    }

    // The owner is checked again: the key may have come twice, or from two nodes at once.
    void create_keys() {
        std::set<std::string_view> seen;
        for_each_key(
            [&](const ApiKey& key) {
                return change_record(
                    "create", record_of(key),
                    {"consumer", key.consumer, "created", std::to_string(key.created), "expires",
                     number_or_empty(key.expires), "revoked", number_or_empty(key.revoked)});
            },
            [&](const ApiKey& key, const redis::Reply& record, Addition& result) {
                if (!seen.insert(key.id).second) {
                    result.outcome = Outcome::known;
                }
                if (!key.revoked && whole_number(text_in(record, "expires")) != key.expires) {
                    result = {Outcome::refused, "the key is known, with another expiry"};
                }
                check_owner(key, text_in(record, "consumer"), result);
            });
    }

    void revoke_known_keys() {
        Calls calls;
        for (std::size_t i = 0; i < keys_.size(); ++i) {
            if (keys_[i].revoked && results_[i].outcome != Outcome::refused) {
                calls.push_back(change_record("update", record_of(keys_[i]),
                                              {"revoked", number_or_empty(keys_[i].revoked)}));
            }
        }
        store_.run_all(std::move(calls));
    }

    Store& store_;
    std::span<const ApiKey> keys_;
    std::vector<Addition> results_;
};

}  // namespace

std::vector<Addition> add_keys(Store& store, std::span<const ApiKey> keys) {
    return Adder(store, keys).run();
}

std::optional<ApiKey> find_key(Store& store, const std::string& id) {
    return one_key(store, id, read_record(key_record(store.names(), id)));
}

std::optional<ApiKey> revoke_key(Store& store, const std::string& id, Millis now) {
    return one_key(
        store, id,
        change_record("update", key_record(store.names(), id), {"revoked", std::to_string(now)}));
}

std::optional<ApiKey> set_expiry(Store& store, const std::string& id, std::optional<Millis> when) {
    return one_key(
        store, id,
        change_record("update", key_record(store.names(), id), {"expires", number_or_empty(when)}));
}

KeyPage list_keys(Store& store, std::string_view consumer, std::string_view after,
                  std::size_t most) {
    const std::string index = key_index(store.names());
    const std::string start =
        std::max(std::string(after), consumer.empty() ? "" : fmt::format("{}\t", consumer));
    const std::string end = consumer.empty() ? "+" : fmt::format("({}\n", consumer);
    redis::Reply entries = store.run(
        {index, {"ZRANGEBYLEX", index, '(' + start, end, "LIMIT", "0", std::to_string(most + 1)}});

    KeyPage page;
    if (entries.elements.size() > most) {
        entries.elements.pop_back();
        page.next = entries.elements.back().text;
    }
    std::vector<std::string> ids;
    Calls calls;
    for (const redis::Reply& entry : entries.elements) {
        ids.push_back(entry.text.substr(entry.text.find('\t') + 1));
        calls.push_back(read_record(key_record(store.names(), ids.back())));
    }
    std::vector<redis::Reply> records = store.run_all(std::move(calls));
    // An addition that failed or was refused at its last step has left its entry behind.
    for (std::size_t i = 0; i < records.size(); ++i) {
        if (entries.elements[i].text != text_in(records[i], "consumer") + '\t' + ids[i]) {
            records[i] = {};
        }
    }
    page.keys = keys_in(store, ids, records);
    return page;
}

std::vector<std::string> plans_of(Store& store, std::span<const std::string> consumers) {
    Calls calls;
    for (const std::string& consumer : consumers) {
        calls.push_back(read_record(consumer_record(store.names(), consumer)));
    }
    std::vector<std::string> plans;
    for (const redis::Reply& record : store.run_all(std::move(calls))) {
        plans.push_back(text_in(record, "plan"));
    }
    return plans;
}

bool move_consumer(Store& store, const std::string& consumer, const std::string& plan) {
    const redis::Reply record = store.run(
        change_record("update", consumer_record(store.names(), consumer), {"plan", plan}));
    return !text_in(record, "plan").empty();
}

}  // namespace headgate

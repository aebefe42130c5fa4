#include "control_plane/consumers/key_upkeep.hpp"

#include <algorithm>

#include "control_plane/consumers/key_log.hpp"
#include "control_plane/consumers/key_ring.hpp"
#include "control_plane/system/log.hpp"
#include "shared/callers/records.hpp"

namespace headgate {
namespace {

constexpr Millis pause_between_rounds = second_ms;
constexpr Millis node_silent_after = 10 * second_ms;
constexpr Millis records_check_interval = 10 * second_ms;
constexpr Millis pause_between_pages = 20;  // leaves Redis to the nodes for most of the time

enum class Upkeep : std::uint8_t { nodes_checked, mixed_fleet, backfilling, records_complete };

constexpr std::string_view backfill_done = "done";  // no place in the index: it has no tab

redis::Words unlogged_among(const redis::Reply& node_ids) {
    redis::Words unlogged;
    for (const redis::Reply& id : node_ids.elements) {
        if (id.text.size() == unlogged_node_id_digits) {
            unlogged.push_back(id.text);
        }
    }
    return unlogged;
}

// A node that was killed stays listed for a while.
bool any_is_running(Store& store, const redis::Words& node_ids) {
    if (node_ids.empty()) {
        return false;
    }
    const std::string nodes = store.names().nodes();
    std::vector<Store::Call> calls{{nodes, {"TIME"}}};
    for (const std::string& id : node_ids) {
        calls.push_back({nodes, {"HGET", nodes, id}});
    }
    const auto replies = store.run_all(std::move(calls));
    const Millis now = whole_number(replies.front().elements.at(0).text).value_or(0) * second_ms;
    return std::any_of(replies.begin() + 1, replies.end(), [&](const redis::Reply& report) {
        const auto seen = whole_number(report.text.substr(0, report.text.find(' ')));
        return seen && now - *seen < node_silent_after;
    });
}

Upkeep keep_up(Store& store, const redis::Words& unlogged_nodes, bool records_due) {
    const std::string cursor = backfill_cursor(store.names());
    if (any_is_running(store, unlogged_nodes)) {
        log_step(store, key_log_step::unlogged, {std::string(every_record)});
        store.run({cursor, {"DEL", cursor}});
        return Upkeep::mixed_fleet;
    }
    if (!records_due) {
        return Upkeep::nodes_checked;
    }
    const std::string log = key_log(store.names());
    const auto state = store.run_all({{log, {"EXISTS", log}}, {cursor, {"GET", cursor}}});
    if (state[0].integer == 0) {
        log_step(store, key_log_step::end, {std::string(every_record)});
    }
    if (state[1].text == backfill_done) {
        return Upkeep::records_complete;
    }
    const std::string next = complete_keys(store, "", state[1].text);
    store.run({cursor, {"SET", cursor, next.empty() ? std::string(backfill_done) : next}});
    return next.empty() ? Upkeep::records_complete : Upkeep::backfilling;
}

}  // namespace

std::string backfill_cursor(const RedisNames& names) {
    return names.prefix() + ":keys1:backfill";
}

bool has_unlogged_node(Store& store) {
    const std::string nodes = store.names().nodes();
    return any_is_running(store, unlogged_among(store.run({nodes, {"HKEYS", nodes}})));
}

KeyUpkeep::KeyUpkeep(Loop& loop, redis::Client& client, RedisNames names)
    : loop_(loop),
      client_(client),
      names_(std::move(names)),
      next_round_(loop, [this] { run_round(); }) {}

void KeyUpkeep::run_round() {
    client_.call(names_.nodes(), {"HKEYS", names_.nodes()}, [this](const redis::Reply& ids) {
        redis::Words unlogged_nodes = unlogged_among(ids);
        if (!ids.ok()) {
            records_due_ = 0;  // Redis may come back empty
        }
        if (ids.ok() && (!unlogged_nodes.empty() || loop_.now() >= records_due_)) {
            work_in_background(std::move(unlogged_nodes));
        } else {
            next_round_.after(pause_between_rounds);
        }
    });
}

void KeyUpkeep::work_in_background(redis::Words unlogged_nodes) {
    const auto on_done = [this](std::future<Upkeep> result) {
        next_round_.after(pause_between_rounds);
        try {
            switch (result.get()) {
                case Upkeep::nodes_checked: break;
                case Upkeep::mixed_fleet: records_due_ = 0; break;
                case Upkeep::backfilling: next_round_.after(pause_between_pages); break;
                case Upkeep::records_complete:
                    records_due_ = loop_.now() + records_check_interval;
                    break;
            }
        } catch (const Declined& error) {
            // The client logs an outage itself.
            if (error.why() != Declined::Why::unavailable) {
                records_due_ = loop_.now() + hour_ms;
                logging::warning("cannot complete the records of keys: {}", error.what());
            }
        }
    };
    loop_.in_background(
        [store = Store(loop_, client_, names_), nodes = std::move(unlogged_nodes),
         due = loop_.now() >= records_due_]() mutable { return keep_up(store, nodes, due); },
        on_done);
}

}  // namespace headgate

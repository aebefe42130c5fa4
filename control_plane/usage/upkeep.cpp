#include "control_plane/usage/upkeep.hpp"

#include <algorithm>
#include <ranges>
#include <thread>

#include "control_plane/consumers/key_upkeep.hpp"
#include "control_plane/system/log.hpp"
#include "control_plane/text/calendar.hpp"
#include "control_plane/usage/format1.hpp"

namespace headgate::usage {
namespace {

// A fold costs Redis about the same however little it folds, while every report reads the inbox.
constexpr Folder::Threshold fold_threshold{3 << 20, 5 * minute_ms, 0};
constexpr Millis fold_check_interval = 10 * second_ms;

constexpr Millis first_migration_delay = second_ms;
constexpr Millis migration_retry = 5 * second_ms;
constexpr Millis format1_search_interval = hour_ms;

// Keeps the inbox short, and so the workers from folding.
void await_fold(Store& store, std::size_t backlog, const std::function<void()>& start_fold) {
    const std::string state = inbox_state_key(store.names());
    while (backlog >= fold_threshold.bytes) {
        start_fold();
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        backlog = static_cast<std::size_t>(
            whole_number(store.run({state, {"HGET", state, "waiting"}}).text).value_or(0));
    }
}

// Of these days, or else of all that can be found. Returns those that have to wait.
std::set<Day> migrate_days(Store& store, std::set<Day> days,
                           const std::function<void()>& start_fold) {
    if (days.empty()) {
        days = find_format1_days(store);
    }
    // An older control plane reports from format 1 alone, and its node goes on writing that.
    if (has_unlogged_node(store)) {
        days.insert(day_of(wall_clock()));
        return days;
    }
    std::set<Day> postponed;
    // The newest first: most reports are about them.
    for (const Day day : days | std::views::reverse) {
        const auto on_backlog = [&](std::size_t bytes) { await_fold(store, bytes, start_fold); };
        if (migrate_day(store, day, day_of(wall_clock()), on_backlog) == Migration::postponed) {
            postponed.insert(day);
        }
    }
    if (!days.empty() && postponed.empty()) {
        start_fold();
        logging::info("the usage in format 1 has been migrated");
    }
    return postponed;
}

}  // namespace

Upkeep::Upkeep(Loop& loop, redis::Client& redis, const RedisNames& names)
    : loop_(loop),
      redis_(redis),
      names_(names),
      folder_(redis, names, fold_threshold,
              [](std::string_view cause) { logging::error("cannot fold usage: {}", cause); }),
      fold_timer_(loop, [this] { folder_.fold_if_due(); }),
      migration_timer_(loop, [this] { migrate(); }) {
    fold_timer_.every(fold_check_interval);
    migration_timer_.after(first_migration_delay);
}

void Upkeep::migrate() {
    // A cluster's shards are not known before that, and the search would miss them.
    if (!std::ranges::all_of(redis_.status().shards, [](const redis::ShardStatus& shard) {
            return shard.available && !shard.endpoint.empty();
        })) {
        migration_timer_.after(first_migration_delay);
        return;
    }
    folder_.fold_if_due();
    const auto start_fold = [this, post = loop_.poster()] {
        post([this] { folder_.fold_if_due(); });
    };
    loop_.in_background([store = Store(loop_, redis_, names_), days = unmigrated_,
                         start_fold]() mutable { return migrate_days(store, days, start_fold); },
                        [this](std::future<std::set<Day>> postponed) {
                            migration_timer_.after(migration_retry);
                            try {
                                unmigrated_ = postponed.get();
                            } catch (const Declined& error) {
                                logging::warning("the search for usage to migrate is put off: {}",
                                                 error.what());
                                return;
                            }
                            if (unmigrated_.empty()) {
                                migration_timer_.after(format1_search_interval);
                            }
                        });
}

}  // namespace headgate::usage

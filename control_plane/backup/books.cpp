#include <nlohmann/json.hpp>

#include "control_plane/backup/subjects.hpp"
#include "control_plane/billing/stored_books.hpp"
#include "control_plane/billing/stripe_export.hpp"
#include "control_plane/text/calendar.hpp"

namespace headgate::backup {
namespace {

using billing::Books;

billing::UnitsByDay booked_to_anyone(const Books& books) {
    billing::UnitsByDay sums;
    for (const auto& [payer, days] : books.booked) {
        for (const auto& [day, units] : days) {
            sums[day] += units;
        }
    }
    return sums;
}

// What was pending or refused may have gone to Stripe after the backup.
Books books_in_doubt(const std::string& text, Millis backup_created) {
    Books books = Books::parse(text);
    for (billing::Event& event : books.events) {
        event.doubt_since_backup(backup_created);
    }
    return books;
}

// Of each day, whichever has booked more stands, with its open events, as it does for usage.
void merge_books(Books& live, const Books& saved) {
    billing::UnitsByDay live_sums = booked_to_anyone(live);
    for (const auto& [day, units] : booked_to_anyone(saved)) {
        if (units <= live_sums[day]) {
            continue;
        }
        for (auto& [payer, days] : live.booked) {
            days.erase(day);
        }
        for (const auto& [payer, days] : saved.booked) {
            if (days.contains(day)) {
                live.booked[payer][day] = days.at(day);
            }
        }
        for (const billing::Event& event : saved.events) {
            if (event.day == day && std::ranges::find(live.events, event.id, &billing::Event::id) ==
                                        live.events.end()) {
                live.events.push_back(event);
            }
        }
    }
    std::erase_if(live.booked, [](const auto& each) { return each.second.empty(); });
    live.moved = std::max(live.moved, saved.moved);
}

}  // namespace

void book_saved_usage(Store& store, const usage::Inbox& inbox, std::size_t partition) {
    try {
        billing::book_usage(store, inbox, {{.partitions = {partition}}, {}}, wall_clock(),
                            [](const std::string&, const Books&) {});
    } catch (const Declined& error) {
        // A Redis whose memory or disk is full is the one that most needs a backup.
        const std::string cause = error.what();
        if (cause.find("OOM") == std::string::npos && cause.find("MISCONF") == std::string::npos) {
            throw;
        }
    }
}

void restore_books(Store& store, Entries entries, Millis backup_created) {
    std::vector<std::string> consumers;
    std::vector<Books> saved;
    for (const Entry& entry : entries) {
        for (std::size_t i = 0; i + 1 < entry.words.size(); i += 2) {
            consumers.push_back(entry.words[i]);
            saved.push_back(books_in_doubt(entry.words[i + 1], backup_created));
        }
    }
    billing::change_books(store, consumers, [&](std::size_t i, Books& live) {
        if (live == Books{}) {
            live = saved[i];
            live.as_of = {};
        } else {
            merge_books(live, saved[i]);
        }
    });
}

void hold_billing(Store& store) {
    const std::string turn = billing::export_turn_key(store.names());
    const std::string state = billing::export_state_key(store.names());
    store.run({turn, {"SET", turn, billing::restore_as_holder}});
    Json status = billing::stripe_status(store);
    status["problem"] = billing::held_by_restore;
    store.run({state, {"HSET", state, "status", json_text(status)}});
}

// With the old salt, new events would get the ids of those that were sent after the backup.
void release_billing(Store& store) {
    const std::string turn = billing::export_turn_key(store.names());
    const std::string state = billing::export_state_key(store.names());
    store.run({state, {"HDEL", state, "salt", "status"}});
    store.run({turn, {"DEL", turn}});
}

}  // namespace headgate::backup

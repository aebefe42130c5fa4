#pragma once

// Usage in format 1: a hash for each day, to which nodes of that format may still add.
//
// The migration freezes a day's hash, copies it to the inbox, and deletes it. Later writes start a
// new hash, of the next generation. As copies merge by taking the larger count, a step may be
// repeated, and a reader may see a counter both in its hash and as a copy.

#include "control_plane/usage/stored_usage.hpp"

namespace headgate::usage {

std::set<Day> format1_days(Store& store, DayRange range);

// The same for all time, by a scan of all of Redis's keys.
std::set<Day> find_format1_days(Store& store);

// Adds the selection's consumer and service on that day, as copies.
void add_format1_day(Store& store, Day day, const Selection& selection, Table& table,
                     const Checkpoint& checkpoint);

// Returns whether it had any usage on that day.
bool erase_from_format1_day(Store& store, Day day, const std::string& consumer);

enum class Migration : std::uint8_t { done, postponed };

// `on_backlog` runs after each batch, with the bytes that wait to be folded.
Migration migrate_day(Store& store, Day day, Day today,
                      const std::function<void(std::size_t bytes)>& on_backlog);

}  // namespace headgate::usage

#include "ngx_module/limiter/table.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <tuple>
#include <utility>

namespace headgate {
namespace {

// What is lost if the entry goes, for comparing; nothing if it must stay.
std::optional<std::tuple<bool, std::int64_t>> worth(const Entry& entry, Millis now) {
    if (entry.keep_until == Table::in_hand) {
        return std::nullopt;
    }
    switch (entry.kind) {
        case EntryKind::alone:
            if (entry.refusing) {
                return std::nullopt;
            }
            return std::tuple(entry.tally.exhausted, std::int64_t{entry.tally.requests});
        case EntryKind::leased: {
            constexpr Millis longest_flight = second_ms;
            const bool awaited = entry.phase == SyncPhase::in_flight &&
                                 entry.lease.asked_at.ahead_of(now) > -longest_flight;
            if (awaited || entry.lease.overdraft > 0) {
                return std::nullopt;
            }
            return std::tuple(entry.refusing, std::int64_t{entry.lease.tokens});
        }
        case EntryKind::api_key:
            return std::tuple(false, std::int64_t{entry.status == KeyStatus::valid ? 1 : 0});
        case EntryKind::slots: return std::nullopt;
    }
    return std::nullopt;
}

}  // namespace

Table::Table(std::span<std::byte> memory)
    : sets_(memory.size() / (ways * (sizeof(std::uint64_t) + sizeof(Entry)))),
      tags_(reinterpret_cast<std::uint64_t*>(memory.data())),
      entries_(reinterpret_cast<Entry*>(tags_ + capacity())) {}

void Table::clear() {
    std::fill_n(tags_, capacity(), 0);
}

Table::Insertion Table::insert(const Fingerprint& key, Millis now) {
    const std::uint64_t tag = tag_of(key);
    const SetPair sets{home_of(key), other_set(home_of(key), tag)};

    // Home is found soonest; the emptier set keeps the load even once home is half full.
    Room room = room_in(sets[0], now);
    if (room.places < ways / 2) {
        room = std::max(room, room_in(sets[1], now),
                        [](const Room& a, const Room& b) { return a.places < b.places; });
    }
    Insertion insertion;
    auto place = room.places > 0 ? room.first : choose_victim(sets, now);
    // Redis still knows what other victims knew, so only a meter is worth the search.
    if (!place || (room.places == 0 && entries_[*place].kind == EntryKind::alone)) {
        if (const auto vacated = make_room_by_moving(sets, now)) {
            place = vacated;
        } else if (place) {
            insertion.forgot_usage = true;
        } else {
            return insertion;
        }
    }
    entries_[*place] = Entry{};
    // A worker that is killed here must not leave the new key on the old entry.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    tags_[*place] = tag;
    insertion.entry = entries_ + *place;
    return insertion;
}

std::size_t Table::estimate_live(Millis now) const {
    const std::size_t sample = std::min<std::size_t>(capacity(), 4096);
    std::size_t live = 0;
    for (std::size_t place = 0; place < sample; ++place) {
        live += is_live(place, now) ? 1U : 0U;
    }
    return live * capacity() / sample;
}

bool Table::is_live(std::size_t place, Millis now) const {
    return tags_[place] != 0 && entries_[place].keep_until > now;
}

Table::Room Table::room_in(std::size_t set, Millis now) const {
    Room room;
    for (std::size_t place = (set + 1) * ways; place-- > set * ways;) {
        if (!is_live(place, now)) {
            room = {room.places + 1, place};
        }
    }
    return room;
}

std::optional<std::size_t> Table::make_room_by_moving(const SetPair& sets, Millis now) {
    for (const std::size_t set : sets) {
        for (std::size_t place = set * ways; place < (set + 1) * ways; ++place) {
            const Room room = room_in(other_set(set, tags_[place]), now);
            if (room.places > 0) {
                // In this order, a worker that is killed leaves no key on another key's entry.
                tags_[room.first] = 0;
                std::atomic_signal_fence(std::memory_order_seq_cst);
                entries_[room.first] = entries_[place];
                std::atomic_signal_fence(std::memory_order_seq_cst);
                tags_[room.first] = std::exchange(tags_[place], 0);
                return place;
            }
        }
    }
    return std::nullopt;
}

std::optional<std::size_t> Table::choose_victim(const SetPair& sets, Millis now) const {
    std::optional<std::size_t> victim;
    std::tuple<bool, std::int64_t, Millis> least;
    for (const std::size_t set : sets) {
        for (std::size_t place = set * ways; place < (set + 1) * ways; ++place) {
            const auto value = worth(entries_[place], now);
            if (!value) {
                continue;
            }
            const auto rank = std::tuple_cat(*value, std::tuple(entries_[place].keep_until));
            if (!victim || rank < least) {
                victim = place;
                least = rank;
            }
        }
    }
    return victim;
}

}  // namespace headgate

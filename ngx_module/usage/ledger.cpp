#include "ngx_module/usage/ledger.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace headgate::usage {
namespace {

constexpr std::size_t line_size = 64;
constexpr std::size_t fewest_slots = 16;
constexpr std::size_t slots_per_row = 4;  // a slot that is taken by another row costs a cache miss

// One instruction stores all of a row's counts.
//
//   | 26 bits: errors | 38: requests, signed | 64: units, signed |
using CountPair = std::uint64_t __attribute__((vector_size(16)));

constexpr unsigned request_bits = 38;

CountPair packed(const Change& change) {
    return CountPair{(change.errors << request_bits) + static_cast<std::uint64_t>(change.requests),
                     static_cast<std::uint64_t>(change.units)};
}

Counts unpacked(const CountPair& pair) {
    constexpr unsigned error_bits = 64 - request_bits;
    const auto requests =
        static_cast<std::uint64_t>(static_cast<std::int64_t>(pair[0] << error_bits) >> error_bits);
    return {requests, pair[1], (pair[0] - requests) >> request_bits};
}

std::uint64_t first_word(const std::array<unsigned char, 16>& bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof(word));
    return word;
}

}  // namespace

// Followed by its names. It fills whole cache lines, and never wraps round the ring's end.
struct Ledger::Row {
    CountPair counts;
    Digest key_id;
    std::uint32_t lines;
    Day day;
    std::uint32_t service_size;
    std::uint8_t consumer_size;
    std::uint8_t plan_size;
    bool starts_batch;

    char* names() { return reinterpret_cast<char*>(this + 1); }
    std::string_view consumer() { return {names(), consumer_size}; }
    std::string_view plan() { return {names() + consumer_size, plan_size}; }
    std::string_view service() { return {names() + consumer_size + plan_size, service_size}; }
};

// The index has more slots than the ring has lines, so a search always ends.
Ledger::Ledger(std::span<std::byte> memory) : header_(*reinterpret_cast<Header*>(memory.data())) {
    memory = memory.subspan(sizeof(Header));
    index_ = {reinterpret_cast<Slot*>(memory.data()), std::bit_ceil(memory.size() / line_size)};
    memory = memory.subspan(index_.size_bytes());
    ring_ = memory.first(memory.size() - (memory.size() % (2 * line_size)));
}

void Ledger::format(const Seed& seed) {
    header_.seed = seed;
}

std::size_t Ledger::used() const {
    const std::uint64_t start = acknowledged();  // first, so that it cannot pass the other
    return written() - start;
}

void Ledger::prepare(RowName& name) const {
    const std::uint64_t key = first_word(*name.key_id);  // zero for a caller with a JWT
    name.hash = XXH3_64bits_withSeed(name.service.data(), name.service.size(),
                                     first_word(header_.seed) + name.day) ^
                (key != 0 ? key
                          : XXH3_64bits_withSeed(name.consumer.data(), name.consumer.size(),
                                                 ~first_word(header_.seed)));
    const std::span<Slot> index = index_in_use();
    __builtin_prefetch(&index[name.hash & (index.size() - 1)]);
}

std::span<Ledger::Slot> Ledger::index_in_use() const {
    return index_.first(fewest_slots << header_.doublings);
}

Ledger::Row& Ledger::row_at(std::size_t offset) const {
    return *reinterpret_cast<Row*>(&ring_[offset]);
}

Ledger::Slot& Ledger::slot_for(const RowName& name) const {
    const std::span<Slot> index = index_in_use();
    for (std::uint64_t place = name.hash;; ++place) {
        Slot& slot = index[place & (index.size() - 1)];
        if (slot == 0) {
            return slot;
        }
        Row& row = row_at((slot - 1) * line_size);
        if (row.key_id == *name.key_id && row.day == name.day && row.service() == name.service &&
            row.plan() == name.plan && row.consumer() == name.consumer) {
            return slot;
        }
    }
}

bool Ledger::add(const RowName& name, const Change& change) {
    Slot slot = slot_for(name);
    slot = slot != 0 ? slot : insert(name);
    if (slot == 0) {
        return false;
    }
    row_at((slot - 1) * line_size).counts += packed(change);
    return true;
}

// It is part of the ledger once `written` has passed it.
Ledger::Row& Ledger::start_row(std::size_t size) {
    Row& row = *new (&ring_[written() % ring_.size()]) Row();
    row.lines = static_cast<std::uint32_t>(size / line_size);
    row.starts_batch = written() == header_.sealed;
    return row;
}

// With a row that counts nothing.
void Ledger::skip(std::size_t size) {
    start_row(size);
    header_.written += size;
}

Ledger::Slot Ledger::insert(const RowName& name) {
    const std::size_t bytes =
        sizeof(Row) + name.consumer.size() + name.plan.size() + name.service.size();
    const std::size_t size = (bytes + line_size - 1) / line_size * line_size;
    const std::size_t until_end = ring_.size() - (written() % ring_.size());
    const std::size_t gap = size > until_end ? until_end : 0;
    if (used() + gap + size > ring_.size()) {
        return 0;
    }
    const std::size_t slots = index_in_use().size();
    if (++header_.open_rows * slots_per_row > slots && slots < index_.size()) {
        double_index();
    }
    if (gap > 0) {
        skip(gap);
    }
    const std::size_t line = written() % ring_.size() / line_size;
    Row& row = start_row(size);
    row.key_id = *name.key_id;
    row.day = name.day;
    row.consumer_size = static_cast<std::uint8_t>(name.consumer.size());
    row.plan_size = static_cast<std::uint8_t>(name.plan.size());
    row.service_size = static_cast<std::uint32_t>(name.service.size());
    char* names = row.names();
    for (const std::string_view text : {name.consumer, name.plan, name.service}) {
        names = std::ranges::copy(text, names).out;
    }
    header_.written += size;
    return slot_for(name) = static_cast<Slot>(line + 1);
}

void Ledger::double_index() {
    std::ranges::fill(index_in_use(), 0);
    ++header_.doublings;
    for (std::uint64_t position = header_.sealed; position < written();) {
        const std::size_t offset = position % ring_.size();
        Row& row = row_at(offset);
        if (row.service_size != 0) {
            RowName name{row.consumer(), row.service(), row.plan(), &row.key_id, row.day};
            prepare(name);
            slot_for(name) = static_cast<Slot>((offset / line_size) + 1);
        }
        position += row.lines * line_size;
    }
}

void Ledger::seal() {
    if (written() == header_.sealed) {
        return;
    }
    const std::span<Slot> index = index_in_use();
    std::ranges::fill(index, 0);
    if (header_.open_rows * slots_per_row * 4 < index.size() && header_.doublings > 0) {
        --header_.doublings;
    }
    // While Redis keeps up, rows start at the ring's start and middle in turn. Little of the ring
    // is then ever touched, and that little stays in the processor's cache.
    const std::size_t half = ring_.size() / 2;
    const std::size_t gap = half - (written() % half);
    if (used() + gap <= half) {
        skip(gap);
    }
    header_.sealed = written();
    header_.open_rows = 0;
}

std::optional<Batch> Ledger::batch_at(std::uint64_t position) const {
    if (position >= header_.sealed) {
        return std::nullopt;
    }
    Batch batch{to_hex(header_.seed), position, {}};
    std::string service;
    while (batch.number < header_.sealed && batch.rows.size() < batch_size) {
        Row& row = row_at(batch.number % ring_.size());
        if (row.starts_batch && batch.number != position) {
            break;
        }
        batch.number += row.lines * line_size;
        if (const Counts counts = unpacked(row.counts); counts != Counts{}) {
            // A variable may have given the name, and a report has a row to a line.
            service = row.service();
            std::ranges::replace_if(service, [](char c) { return c == '\n' || c == '\r'; }, ' ');
            const std::string_view key_id(reinterpret_cast<const char*>(row.key_id.data()),
                                          row.key_id.size());
            append_row(batch.rows, {row.consumer(), service, row.plan(), key_id}, row.day, counts);
        }
    }
    return batch;
}

void Ledger::acknowledge(std::uint64_t number) {
    header_.acknowledged = std::max(acknowledged(), number);
}

}  // namespace headgate::usage

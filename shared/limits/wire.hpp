#pragma once

// Numbers as the scripts' struct.pack and struct.unpack have them: little-endian, without padding.

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

namespace headgate::wire {

static_assert(std::endian::native == std::endian::little);

template <typename Field, typename... Values>
void put(std::string& bytes, Values... values) {
    const Field fields[] = {static_cast<Field>(values)...};
    bytes.append(reinterpret_cast<const char*>(fields), sizeof(fields));
}

// `bytes` holds at least one.
template <typename Field>
Field take(std::string_view& bytes) {
    Field field;
    std::memcpy(&field, bytes.data(), sizeof(field));
    bytes.remove_prefix(sizeof(field));
    return field;
}

// The scripts' only type of number, of which these are whole ones.
inline std::int64_t take_whole(std::string_view& bytes) {
    return static_cast<std::int64_t>(take<double>(bytes));
}

}  // namespace headgate::wire

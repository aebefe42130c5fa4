#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace headgate {

// Stands for a key in the shared table. It depends on the zone's secret, so nobody outside can aim
// at another caller's entry, and it means nothing on another node.
struct Fingerprint {
    static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

    std::uint64_t tag;    // stored
    std::uint64_t place;  // chooses where

    // For combining a caller with what is counted. Both sides are hashes under the secret.
    Fingerprint operator^(const Fingerprint& other) const {
        return {tag ^ other.tag, place ^ other.place};
    }

    // A related fingerprint for each number; zero gives this one.
    [[nodiscard]] Fingerprint variant(std::uint64_t number) const {
        return *this ^ Fingerprint { number *golden_ratio, number *golden_ratio };
    }

    // Likewise, for a key that may have come from Table::key_of, which has lost some of its bits.
    [[nodiscard]] Fingerprint sibling(std::uint64_t number) const {
        const std::uint64_t mixed = ((tag | 1U) + (2 * number)) * golden_ratio;
        return {mixed, (mixed ^ (mixed >> 29U)) * golden_ratio};
    }

    bool operator==(const Fingerprint&) const = default;
};

using HashSecret = std::array<unsigned char, XXH3_SECRET_SIZE_MIN>;

inline Fingerprint fingerprint_of(std::string_view bytes, const HashSecret& secret) {
    const auto hash =
        XXH3_128bits_withSecret(bytes.data(), bytes.size(), secret.data(), secret.size());
    return {hash.low64, hash.high64};
}

}  // namespace headgate

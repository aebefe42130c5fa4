#include "shared/jwt/base64url.hpp"

namespace headgate::jwt {

std::optional<std::string> decode_base64url(std::string_view text) {
    constexpr std::string_view alphabet =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    std::string bytes;
    bytes.reserve(text.size());
    std::size_t pending = 0;
    unsigned pending_bits = 0;
    for (const char digit : text) {
        const std::size_t value = alphabet.find(digit);
        if (value == std::string_view::npos) {
            return std::nullopt;
        }
        pending = (pending << 6U) | value;
        pending_bits += 6;
        if (pending_bits >= 8) {
            pending_bits -= 8;
            bytes += static_cast<char>(pending >> pending_bits);
            pending &= (std::size_t{1} << pending_bits) - 1;
        }
    }
    if (pending != 0 || pending_bits == 6) {
        return std::nullopt;
    }
    return bytes;
}

}  // namespace headgate::jwt

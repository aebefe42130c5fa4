#pragma once

// The algorithms of RFC 7518 and RFC 8037 that have a public key, on OpenSSL.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

struct evp_pkey_st;

namespace headgate::jwt {

enum class KeyType : std::uint8_t { rsa, p256, p384, p521, ed25519, ed448 };

// Whether some key could verify it. Not so "none", or those with a shared secret.
bool is_known_algorithm(std::string_view name);

class PublicKey {
public:
    // Nothing unless the JWK is for signatures, of a known type, and strong enough.
    static std::optional<PublicKey> from_jwk(const nlohmann::json& jwk);

    [[nodiscard]] const std::string& id() const { return id_; }

    // With only the members that matter here, and so with no private ones. On one line.
    [[nodiscard]] const std::string& jwk() const { return jwk_; }

    // The algorithm that the key states, or without one, those of its type.
    [[nodiscard]] bool allows(std::string_view algorithm) const;

    [[nodiscard]] bool verifies(std::string_view algorithm, std::string_view message,
                                std::string_view signature) const;

private:
    std::string id_;
    std::string algorithm_;
    std::string jwk_;
    KeyType type_ = KeyType::rsa;
    std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace headgate::jwt

#pragma once

#include "control_plane/input/field.hpp"
#include "control_plane/settings/jwt_settings.hpp"
#include "shared/text/units.hpp"

namespace headgate {

// All that is kept of a key. The key itself is not.
struct ApiKey {
    std::string id;  // the key's short_digest
    std::string consumer;
    std::string plan;  // the consumer's; empty if its record is lost
    Millis created = 0;
    std::optional<Millis> expires{};
    std::optional<Millis> revoked{};
    std::string label{};
    std::vector<std::string> scopes{};  // sorted

    // "active", "expired" or "revoked".
    [[nodiscard]] std::string_view status(Millis now) const;

    bool operator==(const ApiKey&) const = default;
};

// These return their text, or throw InvalidInput, which never quotes a key.
std::string parse_consumer_name(std::string text);

// A consumer's name, or the longer one of a JWT's subject. Throws InvalidField.
std::string read_customer_name(const Field& field, const JwtSettings& jwt);
std::string parse_key_id(std::string text);
std::string parse_key_text(std::string text);

// A short text for people. Empty if the field is absent. Throws InvalidField.
std::string read_label(const Field& field);

// "PLAN_..." with 128 random bits.
std::string new_key_text(std::string_view plan);

// From the member `expiresAt`, or `expiresIn`. Throws InvalidField.
std::optional<Millis> read_expiry(const Field& object, Millis now);

// An exported key, or one that has `key` in place of `id`. Throws InvalidField.
ApiKey read_imported_key(const Field& object, Millis now);

// As it is exported.
Json key_json(const ApiKey& key);

}  // namespace headgate

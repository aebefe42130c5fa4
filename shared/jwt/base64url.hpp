#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headgate::jwt {

// Without padding, and only in its one canonical spelling: so no token has a second one.
std::optional<std::string> decode_base64url(std::string_view text);

}  // namespace headgate::jwt

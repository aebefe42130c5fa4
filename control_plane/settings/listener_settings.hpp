#pragma once

// How callers connect: over TLS, and in plain HTTP beside it.

#include "control_plane/input/field.hpp"
#include "control_plane/net/ip_address.hpp"
#include "control_plane/system/files.hpp"

namespace headgate {

struct Settings;

struct KeyPair {
    Path certificate;
    Path key;
};

// A second public listener, where the first speaks TLS.
struct PlainListener {
    SocketAddress listen;
    std::optional<std::int64_t> redirect_port{};  // with it, the listener serves only redirects
};

// From the members `listen`, `tls` and `http`, once the admin listener is known. Throws
// InvalidField.
void read_listeners(const Field& root, Settings& settings, const Path& folder);

}  // namespace headgate

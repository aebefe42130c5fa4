#pragma once

// What the client needs of an event loop. No callback runs from inside the call that took it, nor
// after the object that the call returned is gone.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "shared/redis/address.hpp"
#include "shared/text/units.hpp"

namespace headgate::redis {

// A connection cannot be made or is of no further use. The message says why.
class ConnectionError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// Both calls return the bytes moved, 0 when they would have to wait, or throw ConnectionError.
class Socket {
public:
    virtual ~Socket() = default;

    // Asks the kernel, whatever the loop has reported so far.
    virtual std::size_t read(std::span<char> into) = 0;
    virtual std::size_t write(std::string_view bytes) = 0;
};

// Destroying it cancels it.
class Lookup {
public:
    virtual ~Lookup() = default;
};

struct Resolution {
    std::vector<std::string> addresses;  // numeric
    std::string error;                   // why there are none
};

enum class Severity : std::uint8_t { notice, warning, error, bug };

class Transport {
public:
    virtual ~Transport() = default;

    // Monotonic, and read afresh: not the time at which the loop's turn began.
    [[nodiscard]] virtual Millis now() const = 0;
    virtual std::uint32_t random_number() = 0;
    virtual void log(Severity severity, std::string_view text) = 0;

    // `wake` may destroy the transport.
    virtual void on_wake(std::function<void()> wake) = 0;
    // Once the events of this turn of the loop are handled.
    virtual void wake_soon() = 0;
    // Replaces the delay that was set before.
    virtual void wake_after(Millis delay) = 0;

    // Always answers, if only with a time-out.
    virtual std::unique_ptr<Lookup> resolve(const std::string& host,
                                            std::function<void(Resolution)> on_resolved) = 0;

    // To a numeric address or a Unix socket. `on_ready` runs when a read or a write that had to
    // wait may get further, and must not destroy the socket. Throws ConnectionError.
    virtual std::unique_ptr<Socket> connect(const Endpoint& endpoint,
                                            std::function<void()> on_ready) = 0;
};

}  // namespace headgate::redis

#pragma once

namespace headgate {

// The first byte of a message on RedisNames::notices(). The addressees
// follow. No limit depends on a notice: one that is lost only leaves tokens idle for longer.
enum class Notice : char {
    recall = 'R',  // hand back
    report = 'P',  // sync, and keep the lease
    reset = 'F',   // hand back, and forget the refusals
    more = 'M',    // tokens have come back or were added: forget the refusals
    fleet = 'T',   // a term has begun or ended
};

}  // namespace headgate

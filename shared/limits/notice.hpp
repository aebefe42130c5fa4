#pragma once

namespace headgate {

// The first byte of a message on RedisNames::notices(). A notice only hastens what would happen
// within a lease's life anyway, so a lost one does no lasting harm.
enum class Notice : char {
    recall = 'R',  // then the ids of the holders that are to hand back
    reset = 'F',   // then the start of the names of counters that were deleted
};

}  // namespace headgate

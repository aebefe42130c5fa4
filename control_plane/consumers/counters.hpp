#pragma once

// The limiter's counters in Redis, as support sees them. Everything here throws Declined.

#include <span>

#include "control_plane/net/ip_address.hpp"
#include "control_plane/store/store.hpp"
#include "shared/callers/names.hpp"

namespace headgate {

// What is left of one limit. Tokens that nodes hold but have not yet spent count as used.
struct Allowance {
    const Plan* plan = nullptr;
    Limit limit;
    Tokens remaining = 0;
    Millis whole_in = 0;
};

// The bytes of the caller that this address is.
std::string address_bytes(const IpAddress& address);

// Of each limit of the plans, in their order. Changes nothing.
std::vector<Allowance> look_at_counters(Store& store, const Caller& caller,
                                        std::span<const Plan> plans);

// These delete counters, and have every node drop its leases and remembered refusals.
void reset_counters(Store& store, const Caller& caller, std::span<const Plan> plans);
void reset_all_counters(Store& store);

}  // namespace headgate

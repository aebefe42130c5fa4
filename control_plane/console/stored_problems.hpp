#pragma once

#include "control_plane/settings/billing_settings.hpp"
#include "control_plane/store/store.hpp"

namespace headgate {

// The whole fleet's problems that show in Redis, a sentence for each: those of billing and
// webhooks, and a restore that has not finished. Throws Declined.
std::vector<std::string> stored_problems(Store& store, const BillingSettings& settings, Millis now);

}  // namespace headgate

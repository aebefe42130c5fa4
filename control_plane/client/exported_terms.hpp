#pragma once

// The plans and consumers that go with an export of keys. Without them, restored keys would be
// served on other terms than they had.

#include "control_plane/client/actions.hpp"
#include "control_plane/consumers/key_file.hpp"

namespace headgate::actions {

// The names are sorted.
ExportedTerms read_terms_to_export(const Session& session,
                                   const std::vector<std::string>& consumers_with_keys);

// Makes those that the gateway lacks, and leaves the others as they are.
void restore_terms(const Session& session, const ExportedTerms& terms);

}  // namespace headgate::actions

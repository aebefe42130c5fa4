#pragma once

#include "control_plane/settings/settings.hpp"

namespace headgate {

// `plans`, `anonymousPlan` and `keys`. Throws InvalidField.
void read_caller_settings(const Field& root, Settings& settings);

// The name of one of the plans. Throws InvalidField, which lists them.
std::string read_plan_name(const Field& field, const Settings& settings);

// The words for a name that is no plan's.
std::string no_such_plan(std::string_view name, const Settings& settings);

}  // namespace headgate

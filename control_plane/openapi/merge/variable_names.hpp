#pragma once

#include <map>
#include <string>
#include <string_view>

#include "control_plane/openapi/merge/placement.hpp"

namespace headgate::openapi {

// From the names of an operation's path variables to those that its published path has.
using Renames = std::map<std::string, std::string, std::less<>>;

Renames renamed_variables(const Operation& operation, const Placement& placement);

// In the runtime expressions that links and callbacks hold. `text` is JSON.
std::string with_renamed_variables(std::string_view text, const Renames& renames);

// Gives the operation `object` a parameter for each variable of the published path.
void declare_variables(Json& object, const Placement& placement, const Renames& renames);

}  // namespace headgate::openapi

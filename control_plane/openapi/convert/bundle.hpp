#pragma once

#include <set>
#include <string>

#include "control_plane/openapi/convert/description.hpp"
#include "control_plane/openapi/tree/json.hpp"

namespace headgate::openapi {

// The document at `url` as one tree, with the files that it refers to, and only inner references to
// those. A file that `files` lacks goes into `missing`. Throws InvalidInput.
Json bundle(const std::string& url, const Files& files, std::set<std::string>& missing);

}  // namespace headgate::openapi

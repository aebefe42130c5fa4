#pragma once

#include <vector>

#include "control_plane/openapi/merge/placement.hpp"

namespace headgate::openapi {

// By position: all but those that serve only unrouted operations, which are the service's own
// business.
std::vector<bool> components_to_show(const Description& description, const Placements& placements);

}  // namespace headgate::openapi

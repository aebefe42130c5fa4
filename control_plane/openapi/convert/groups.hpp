#pragma once

// Several documents of one service, such as springdoc's groups, as one description.

#include <vector>

#include "control_plane/openapi/convert/description.hpp"

namespace headgate::openapi {

// Groups mostly repeat each other's components, and then share them. If one differs, even those
// that read the same may refer to it: these are the components of `whole` whose names `group` must
// avoid.
std::vector<const Component*> clashing_components(const Description& whole,
                                                  const Description& group);

// Nothing may clash. An operation that `whole` has already is not shown again.
void append_group(Description& whole, Description group);

}  // namespace headgate::openapi

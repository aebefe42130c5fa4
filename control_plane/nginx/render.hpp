#pragma once

#include "control_plane/nginx/blueprint.hpp"

namespace headgate {

struct RenderedConfig {
    std::string text;  // a whole nginx.conf or, for a sidecar, what its `http` block includes
    std::string
        hash;  // nginx answers with it on the control socket once this config has taken over
};

// The same blueprint always gives the same text. Throws InvalidInput.
RenderedConfig render_config(Blueprint blueprint);

}  // namespace headgate

#pragma once

#include "control_plane/nginx/render_input.hpp"

namespace headgate {

struct RenderedConfig {
    std::string text;  // a whole nginx.conf or, for a sidecar, what its `http` block includes
    std::string
        hash;  // nginx answers with it on the control socket once this config has taken over
};

// The same input always gives the same text. Throws InvalidInput.
RenderedConfig render_config(RenderInput input);

}  // namespace headgate

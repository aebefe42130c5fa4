#pragma once

#include "control_plane/docs/assets/assets.hpp"

namespace headgate {

// The console's page and uPlot.
std::span<const docs::Asset> console_assets();

}  // namespace headgate

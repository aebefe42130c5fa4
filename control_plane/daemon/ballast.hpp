#pragma once

// A file in the state folder that holds room on its disk. A stop gives that up, so that Redis and
// nginx can write down what they hold although the disk has filled.

#include "control_plane/system/files.hpp"

namespace headgate {

// Does nothing if it is there, or while the disk is low.
void keep_ballast(const Path& state_folder);

void drop_ballast(const Path& state_folder);

}  // namespace headgate

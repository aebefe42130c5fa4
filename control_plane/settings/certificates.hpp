#pragma once

#include "control_plane/input/field.hpp"
#include "control_plane/system/files.hpp"

namespace headgate {

// Loads the pair as nginx will. Throws InvalidField, for `certificate` or `key` of the section.
void check_key_pair(const Field& section, const Path& certificate, const Path& key);

// That the file, if the field is given, holds certificates. Throws InvalidField.
void check_authorities(const Field& field, const Path& file);

}  // namespace headgate

#pragma once

namespace headgate {

// Adds the filter that tells callers where they stand. As a filter it reaches error pages and
// cached answers too, and writes one set of headers whatever way the request took.
void install_header_filter();

}  // namespace headgate

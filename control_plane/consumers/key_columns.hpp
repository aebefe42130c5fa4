#pragma once

// What the titles in another system's table of keys mean.

#include <string>
#include <string_view>
#include <vector>

namespace headgate {

// "Expires at" and "expires_at" both give "expiresAt". Empty for a spare column.
std::string_view member_for_column(std::string_view title);

// For each title. Throws InvalidInput if a column is missing, misspelt or there twice.
std::vector<std::string_view> members_for_columns(const std::vector<std::string>& titles);

}  // namespace headgate

#pragma once

#include <map>
#include <unordered_map>

#include "control_plane/registry/record.hpp"

namespace headgate {

// Services by name, and who claims which route.
//
// A service claims the routes of all its definitions, in force or not, so that falling back to an
// older one can never collide.
class Roster {
public:
    using Records = std::map<std::string, RecordPtr, std::less<>>;

    [[nodiscard]] const Records& records() const { return records_; }
    [[nodiscard]] RecordPtr find(std::string_view name) const;
    [[nodiscard]] std::size_t route_count() const { return claims_.size(); }

    // Null removes the service.
    void set(const std::string& name, RecordPtr record);

    // A sentence that names a route of this record's and the other service that owns it.
    [[nodiscard]] std::optional<std::string> collision(const Record& record) const;

private:
    struct Claim {
        const Record* owner;
        const routing::Route* route;
    };

    Records records_;
    std::unordered_multimap<std::string, Claim> claims_;  // by the host and the pattern's shape
};

}  // namespace headgate

#include "control_plane/registry/roster.hpp"

#include <algorithm>

namespace headgate {
namespace {

struct ClaimedRoute {
    std::string_view host;
    const routing::Route* route;

    [[nodiscard]] std::string key() const {
        return fmt::format("{} {}", host, route->path.shape());
    }
};

std::vector<ClaimedRoute> claimed_routes(const Record& record) {
    std::vector<ClaimedRoute> routes;
    const auto hosts = record.claimed_hosts();
    const auto add = [&](const DefinitionPtr& definition) {
        for (const routing::Route& route : definition->routes) {
            for (const std::string_view host : hosts) {
                routes.push_back({host, &route});
            }
        }
    };
    std::ranges::for_each(record.definitions, add);
    if (record.override && !record.dormant()) {
        add(record.override->definition);
    }
    return routes;
}

}  // namespace

RecordPtr Roster::find(std::string_view name) const {
    const auto found = records_.find(name);
    return found == records_.end() ? nullptr : found->second;
}

void Roster::set(const std::string& name, RecordPtr record) {
    if (const RecordPtr old = find(name)) {
        for (const ClaimedRoute& claimed : claimed_routes(*old)) {
            auto [claim, end] = claims_.equal_range(claimed.key());
            while (claim != end) {
                claim = claim->second.owner == old.get() ? claims_.erase(claim) : std::next(claim);
            }
        }
        records_.erase(name);
    }
    if (record) {
        for (const ClaimedRoute& claimed : claimed_routes(*record)) {
            claims_.emplace(claimed.key(), Claim{record.get(), claimed.route});
        }
        records_.emplace(name, std::move(record));
    }
}

std::optional<std::string> Roster::collision(const Record& record) const {
    if (claims_.empty()) {
        return std::nullopt;
    }
    for (const ClaimedRoute& claimed : claimed_routes(record)) {
        for (auto [entry, end] = claims_.equal_range(claimed.key()); entry != end; ++entry) {
            const Claim& claim = entry->second;
            if (claim.owner->name != record.name &&
                routing::overlap(claimed.route->methods, claim.route->methods)) {
                return fmt::format(R"(the route "{}"{}{} belongs to the service "{}")",
                                   claimed.route->path.text(), claimed.host.empty() ? "" : " on ",
                                   claimed.host, claim.owner->name);
            }
        }
    }
    return std::nullopt;
}

}  // namespace headgate

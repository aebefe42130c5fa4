#include "control_plane/nginx/health_report.hpp"

#include <sstream>

#include "control_plane/nginx/control.hpp"

namespace headgate {

std::vector<HealthReport::Ejection> HealthReport::of(const std::string& service,
                                                     const Origin& origin) const {
    std::vector<Ejection> found;
    for (auto [entry, end] = ejected.equal_range(service); entry != end; ++entry) {
        if (entry->second.host == origin.authority()) {
            found.push_back(entry->second);
        }
    }
    return found;
}

std::optional<HealthReport> ask_for_health(const Site& site) {
    const auto text = ask_nginx(site, "/health");
    if (!text) {
        return std::nullopt;
    }
    HealthReport report;
    std::istringstream lines(*text);
    lines >> report.ejections >> report.refusals;
    HealthReport::Ejection ejection;
    for (std::string service; std::getline(
             lines >> service >> ejection.host >> ejection.address >> std::ws, ejection.cause);) {
        report.ejected.emplace(service, ejection);
    }
    return report;
}

}  // namespace headgate

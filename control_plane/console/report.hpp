#pragma once

#include <future>
#include <optional>
#include <string>

#include "control_plane/api/node.hpp"
#include "control_plane/console/store_health.hpp"

namespace headgate {

// `fallback` if the background job was refused, or threw.
template <typename Result>
Result result_or(std::future<Result>& job, Result fallback) {
    try {
        return job.get();
    } catch (const std::exception&) {
        return fallback;
    }
}

// As operators know a node.
std::string node_title(std::string_view host, std::string_view listen);

// What a node says of itself, as JSON: `NodeReport` in admin.openapi.yaml. `exposition` is the
// module's metrics, or nothing if nginx did not answer.
Json node_report(const Node& node, Millis uptime, const std::optional<std::string>& exposition);

// Nothing for a damaged report, or one of a newer format.
std::optional<Json> read_node_report(std::string_view text);

// How this node's control plane finds Redis.
Json redis_report(const Node& node, const WriteProbe& writes);

// The room on its state folder's disk.
Json disk_report(const Node& node);

}  // namespace headgate

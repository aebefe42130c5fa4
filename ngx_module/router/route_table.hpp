#pragma once

#include <array>
#include <unordered_map>

#include "ngx_module/router/service.hpp"

namespace headgate::gateway {

// The services that a process routes to. A change builds only the services that differ, and takes
// effect between two requests.
class RouteTable {
public:
    explicit RouteTable(UpstreamState& state) : state_(state) {}

    // Takes these in place of the file's earlier services. Throws InvalidInput, and then changes
    // nothing.
    void load(std::size_t file, const std::vector<routing::Block>& blocks);

    // The master builds the first table, and only workers run health checks.
    void start_worker();
    void stop_worker();

    [[nodiscard]] const routing::Router& router() const { return router_; }
    [[nodiscard]] bool has_cached_routes() const { return cached_routes_ != 0; }

    void for_each_upstream(const std::function<void(Upstream&)>& visit) const;

private:
    using Services = std::unordered_map<std::uint64_t, std::shared_ptr<Service>>;  // by digest
    using ByName = std::unordered_map<std::string_view, Service*>;

    void retire(Service& service, const ByName& successors);

    UpstreamState& state_;
    routing::Router router_{Target::is_as_strict};
    std::array<Services, routing::service_file_count> files_;
    std::ptrdiff_t cached_routes_ = 0;
    bool in_worker_ = false;
};

}  // namespace headgate::gateway

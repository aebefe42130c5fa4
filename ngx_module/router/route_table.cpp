#include "ngx_module/router/route_table.hpp"

#include <algorithm>

#include "shared/text/invalid_input.hpp"

namespace headgate::gateway {
namespace {

std::ptrdiff_t cached_routes_of(const Service& service) {
    return std::ranges::count_if(service.config().routes, [](const routing::Route& route) {
        return route.cache_seconds != 0;
    });
}

}  // namespace

void RouteTable::load(std::size_t file, const std::vector<routing::Block>& blocks) {
    Services& current = files_.at(file);
    Services wanted;
    ByName by_name;
    for (const routing::Block& block : blocks) {
        const std::uint64_t digest = std::hash<std::string_view>{}(block.text);
        const auto known = current.find(digest);
        const auto& service = wanted[digest] =
            known != current.end()
                ? known->second
                : std::make_shared<Service>(routing::parse_service(block), state_);
        const std::string& name = service->config().name;
        if (routing::service_file_of(name) != file ||
            !by_name.emplace(name, service.get()).second) {
            throw InvalidInput("line {}: the service \"{}\" stands twice, or in the wrong file",
                               block.line, name);
        }
    }

    for (const auto& [digest, service] : current) {
        if (!wanted.contains(digest)) {
            retire(*service, by_name);
        }
    }
    for (const auto& [digest, service] : wanted) {
        if (!current.contains(digest)) {
            service->add_routes_to(router_);
            cached_routes_ += cached_routes_of(*service);
            if (in_worker_) {
                service->upstream().start_checks();
            }
        }
    }
    current = std::move(wanted);
}

void RouteTable::retire(Service& service, const ByName& successors) {
    service.remove_routes_from(router_);
    cached_routes_ -= cached_routes_of(service);
    service.upstream().stop_checks();
    const auto successor = successors.find(service.config().name);
    service.upstream().forget_peers_absent_from(
        successor == successors.end() ? nullptr : &successor->second->upstream());
}

void RouteTable::start_worker() {
    in_worker_ = true;
    for_each_upstream(&Upstream::start_checks);
}

void RouteTable::stop_worker() {
    for_each_upstream(&Upstream::stop_checks);
}

void RouteTable::for_each_upstream(const std::function<void(Upstream&)>& visit) const {
    for (const Services& services : files_) {
        for (const auto& [digest, service] : services) {
            visit(service->upstream());
        }
    }
}

}  // namespace headgate::gateway

#include "control_plane/api/health_endpoints.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <nlohmann/json.hpp>

#include "control_plane/nginx/control.hpp"
#include "control_plane/nginx/health_report.hpp"

namespace headgate {
namespace {

template <typename Value>
double number(Value value) {
    return static_cast<double>(value);
}

std::vector<Metric> service_metrics(const Node& node, const HealthReport& health) {
    double services = 0;
    double routes = 0;
    double disagreeing = 0;
    std::map<InstanceState, double> instances;
    for (const Service& service : node.catalog()) {
        const Record& record = *service.record;
        services += service.routed() ? 1 : 0;
        routes += service.routed() ? number(service.definition().routes.size()) : 0;
        disagreeing += number(std::ranges::any_of(
            record.definitions, [&](const DefinitionPtr& each) { return record.dissents(*each); }));
        for (std::size_t i = 0; i < record.instances.size(); ++i) {
            ++instances[state_of(service, i,
                                 !health.of(record.name, record.instances[i].origin).empty())];
        }
    }
    std::set<std::pair<std::string, std::string>> ejected_peers;
    std::vector<Metric::Sample> ejected;
    for (const auto& [service, ejection] : health.ejected) {
        if (ejected_peers.emplace(service, ejection.address).second) {
            ejected.push_back({1, {{"service", service}, {"address", ejection.address}}});
        }
    }
    using enum Metric::Kind;
    return {
        {gauge, "gateway_services", "Services that this node routes to.", {{services}}},
        {gauge, "gateway_routes", "Routes of those services.", {{routes}}},
        {gauge,
         "gateway_services_disagreeing",
         "Services whose instances have registered different routes.",
         {{disagreeing}}},
        {gauge,
         "gateway_instances",
         "Instances of services, by whether this node sends them traffic.",
         {{instances[InstanceState::healthy], {{"state", "used"}}},
          {instances[InstanceState::ejected], {{"state", "ejected"}}},
          {instances[InstanceState::drained], {{"state", "drained"}}},
          {instances[InstanceState::unused], {{"state", "unused"}}}}},
        {gauge, "gateway_instance_ejected", "1 for each address that is ejected now.", ejected},
        {counter,
         "gateway_instance_ejections_total",
         "Times that an address of an instance was ejected.",
         {{number(health.ejections)}}},
        {counter,
         "gateway_open_requests_refused_total",
         "Requests that got 503 because their service had too many open ones.",
         {{number(health.refusals)}}},
    };
}

std::vector<Metric> node_metrics(const Node& node) {
    using enum Metric::Kind;
    return {
        {counter,
         "gateway_instances_expired_total",
         "Instances that this node removed when their TTL ran out.",
         {{number(node.registry.expirations())}}},
        {gauge,
         "gateway_registry_up",
         "1 if the last exchange with the registry in Redis worked.",
         {{number(node.registry.error().empty())}}},
        {counter,
         "gateway_reloads_total",
         "Reloads of nginx that took, each with new workers.",
         {{number(node.reloader.counts().reloads)}}},
        {counter,
         "gateway_upstream_reloads_total",
         "Reloads of the upstream config inside the running workers.",
         {{number(node.reloader.counts().reloads_in_place)}}},
        {counter,
         "gateway_reload_failures_total",
         "Attempts to apply a config that failed.",
         {{number(node.reloader.counts().failures)}}},
        {gauge,
         "gateway_config_current",
         "0 if the last attempt to apply a config failed.",
         {{number(node.reloader.error().empty())}}},
    };
}

std::string exposition(const std::vector<Metric>& metrics) {
    std::vector<prometheus::MetricFamily> families;
    for (const Metric& metric : metrics) {
        auto& family = families.emplace_back();
        family.name = metric.name;
        family.help = metric.help;
        family.type = metric.kind == Metric::Kind::counter ? prometheus::MetricType::Counter
                                                           : prometheus::MetricType::Gauge;
        for (const Metric::Sample& sample : metric.samples) {
            auto& client_metric = family.metric.emplace_back();
            client_metric.counter.value = client_metric.gauge.value = sample.value;
            for (const auto& [name, value] : sample.labels) {
                client_metric.label.push_back({name, value});
            }
        }
    }
    return prometheus::TextSerializer().Serialize(families);
}

void get_metrics(const Node& node, const CollectMetrics& more, const Respond& respond) {
    node.loop.in_background(
        [site = node.site] {
            return std::tuple(ask_nginx(site, "/metrics"), ask_nginx(site, "/activity?metrics"),
                              ask_for_health(site));
        },
        [&node, more, respond](auto result) {
            const auto [module, by_service, health] = result.get();
            // Half an exposition would look like counters that were reset.
            if (!module || !by_service || !health) {
                respond(problem(503, "nginx did not give its metrics"));
                return;
            }
            respond({200, "text/plain; version=0.0.4; charset=utf-8",
                     *module + *by_service + exposition(service_metrics(node, *health)) +
                         exposition(node_metrics(node)) + exposition(more())});
        });
}

// A reload in hand is waited for, so that a node under constant change still counts as ready.
void get_readiness(const Node& node, const Respond& respond) {
    const auto answer = [respond](const std::string& error) {
        respond(error.empty() ? json_response(200, {{"status", "ready"}})
                              : problem(503, "nginx is not serving the current routes: " + error));
    };
    if (node.reloader.error().empty()) {
        node.reloader.when_applied(answer);
    } else {
        answer(node.reloader.error());
    }
}

}  // namespace

void add_health_endpoints(AdminApi& api, const Node& node, CollectMetrics more) {
    api.add("GET", "/healthz", Access::open, [](const Request&, const Respond& respond) {
        respond(json_response(200, {{"status", "alive"}}));
    });
    api.add("GET", "/readyz", Access::open,
            [&node](const Request&, const Respond& respond) { get_readiness(node, respond); });
    api.add("GET", "/metrics", Access::open,
            [&node, more = std::move(more)](const Request&, const Respond& respond) {
                get_metrics(node, more, respond);
            });
}

}  // namespace headgate

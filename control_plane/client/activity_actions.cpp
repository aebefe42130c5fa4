#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "control_plane/client/actions.hpp"
#include "control_plane/client/table.hpp"

namespace headgate::actions {
namespace {

void warn_of_missing_nodes(const Json& reply) {
    if (const int missing = reply.value("missingNodes", 0); missing > 0) {
        fmt::print(stderr, "{} of the nodes did not answer, and are left out.\n", missing);
    }
}

// The bound of the bucket that holds this share of the requests.
Json latency_within(const Json& latency, double share) {
    const Json& counts = latency.at("counts");
    if (counts.empty() || counts.back() == 0) {
        return nullptr;
    }
    const Json& bounds = latency.at("boundsSeconds");
    for (std::size_t i = 0; i < bounds.size(); ++i) {
        if (counts.at(i) >= share * counts.back().get<double>()) {
            return fmt::format("{:g} ms", 1000 * bounds[i].get<double>());
        }
    }
    return fmt::format("over {:g} s", bounds.back().get<double>());
}

}  // namespace

void print_problems(Json problems) {
    for (Json& problem : problems) {
        problem["state"] = problem.value("current", true) ? "now" : "ended";
    }
    if (!problems.empty()) {
        print_table(problems, {{"STATE", "state"},
                               {"SERVICE", "service"},
                               {"STATUS", "status"},
                               {"SECONDS AGO", "lastSecondsAgo"},
                               {"PROBLEM", "cause"}});
        fmt::print("\n");
    }
}

void show_traffic(const Session& session, const std::string& search) {
    const std::string reply = session.admin.get("/internal/traffic", {{"search", search}});
    if (session.json) {
        fmt::print("{}", reply);
        return;
    }
    Json page = parse_json(reply);
    Json& services = page.at("services");
    for (Json& service : services) {
        service.update(Json(service.at("requests")));
        service["median"] = latency_within(service.at("latency"), 0.5);
        service["p99"] = latency_within(service.at("latency"), 0.99);
    }
    print_table(services, {{"SERVICE", "name"},
                           {"2XX", "2xx"},
                           {"3XX", "3xx"},
                           {"4XX", "4xx"},
                           {"5XX", "5xx"},
                           {"MEDIAN", "median"},
                           {"P99", "p99"}});
    if (const auto more = page.at("matching").get<std::size_t>() - services.size(); more > 0) {
        fmt::print("and {} more: name a part of a service's name\n", more);
    }
    warn_of_missing_nodes(page);
}

void show_refusals(const Session& session, const std::string& kind, const std::string& name) {
    const std::string reply = session.admin.send(
        "POST", "/internal/caller/refusals", kind.empty() ? Json::object() : Json{{kind, name}});
    if (session.json) {
        fmt::print("{}", reply);
        return;
    }
    const Json found = parse_json(reply);
    print_table(found.at("refusals"), {{"CONSUMER", "consumer"},
                                       {"SERVICE", "service"},
                                       {"STATUS", "status"},
                                       {"TIMES", "count"},
                                       {"SECONDS AGO", "lastSecondsAgo"},
                                       {"CAUSE", "cause"}});
    warn_of_missing_nodes(found);
}

}  // namespace headgate::actions

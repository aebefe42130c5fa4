#include "control_plane/api/docs_endpoints.hpp"

#include "control_plane/openapi/tree/read.hpp"
#include "embedded/admin_description.hpp"
#include "shared/text/strings.hpp"

namespace headgate {
namespace {

std::string own_description(const AdminApi& api) {
    using openapi::field;
    openapi::Json document = openapi::read_yaml(embedded::admin_description);
    std::vector<std::string> undocumented;
    for (const AdminApi::Operation& operation : api.operations()) {
        const std::string name = operation.method + ' ' + operation.path.text();
        const auto& item = field(field(document, "paths"), operation.path.text());
        const auto& described = field(item, lower_case(operation.method));
        if (described.is_null()) {
            undocumented.push_back(name);
        }
        for (const std::string& parameter : operation.parameters) {
            if (std::ranges::none_of(
                    openapi::elements(field(described, "parameters")),
                    [&](auto& each) { return field(each, "name") == parameter; })) {
                undocumented.push_back(fmt::format("{}?{}", name, parameter));
            }
        }
    }
    if (!undocumented.empty()) {
        document["x-headgate-undocumented"] = undocumented;
    }
    return document.dump(2) + '\n';
}

}  // namespace

void add_own_description(AdminApi& api) {
    api.add("GET", "/openapi.json", Access::open, [&api](const Request&, const Respond& respond) {
        respond({200, "application/json", own_description(api)});
    });
}

std::vector<Metric> docs_metrics(const docs::Figures& figures) {
    std::vector<Metric::Sample> failing;
    failing.reserve(figures.failing.size());
    for (const auto& [service, cause] : figures.failing) {
        failing.push_back({1, {{"service", service}, {"cause", cause}}});
    }
    const auto by_result = [](std::uint64_t succeeded, std::uint64_t failed) {
        return std::vector<Metric::Sample>{{static_cast<double>(succeeded), {{"result", "ok"}}},
                                           {static_cast<double>(failed), {{"result", "failed"}}}};
    };
    using enum Metric::Kind;
    return {{gauge, "gateway_docs_stale",
             "1 for each service whose OpenAPI document could not be fetched last time.", failing},
            {counter, "gateway_docs_fetches_total", "Fetches of services' OpenAPI documents.",
             by_result(figures.fetches_succeeded, figures.fetches_failed)},
            {counter, "gateway_docs_builds_total", "Builds of the merged document.",
             by_result(figures.builds, figures.builds_failed)},
            {gauge,
             "gateway_docs_build_seconds",
             "How long the last build took.",
             {{static_cast<double>(figures.last_build) / second_ms}}},
            {gauge,
             "gateway_docs_bytes",
             "The size of the merged document.",
             {{static_cast<double>(figures.document_bytes)}}}};
}

}  // namespace headgate

#include "control_plane/client/exported_terms.hpp"

#include <algorithm>

#include "control_plane/client/listing.hpp"
#include "shared/limits/plan.hpp"

namespace headgate::actions {
namespace {

std::set<std::string> offered_plan_names(const Session& session) {
    std::set<std::string> names;
    for (const Json& plan : parse_json(session.admin.get("/internal/plan"))) {
        if (plan.at("source") == "settings" || plan.at("source") == "api") {
            names.insert(plan.at("name").get<std::string>());
        }
    }
    return names;
}

}  // namespace

ExportedTerms read_terms_to_export(const Session& session,
                                   const std::vector<std::string>& consumers_with_keys) {
    ExportedTerms terms;
    std::set<std::string> in_use;
    for_each_item(session, {"/internal/consumer", "consumers", ""}, [&](Json& consumer) {
        in_use.insert(consumer.at("plan").get<std::string>());
        if (!consumer.at("limits").empty() || !consumer.at("billingDay").is_null() ||
            !consumer.at("billingId").is_null() ||
            !std::ranges::binary_search(consumers_with_keys,
                                        consumer.at("consumer").get<std::string>())) {
            terms.consumers.push_back(std::move(consumer));
        }
    });
    for (Json& plan : parse_json(session.admin.get("/internal/plan"))) {
        if (plan.at("source") == "api" ||
            (plan.at("source") == "removed" && in_use.contains(plan.value("name", "")))) {
            plan.erase("source");
            terms.plans.push_back(std::move(plan));
        }
    }
    return terms;
}

void restore_terms(const Session& session, const ExportedTerms& terms) {
    const auto offered =
        terms.plans.empty() ? std::set<std::string>{} : offered_plan_names(session);
    for (const Json& plan : terms.plans) {
        const std::string name = Field(plan)["name"].text();
        check_plan_name(name);
        if (!offered.contains(name)) {
            session.admin.send("PUT", "/internal/plan/" + name,
                               {{"limits", plan.value("limits", Json())}});
        }
    }
    for (const Json& consumer : terms.consumers) {
        const std::string name = Field(consumer)["consumer"].parsed(parse_consumer_name);
        const Json known =
            parse_json(session.admin.get("/internal/consumer", {{"consumer", name}}));
        if (known.at("consumers").empty()) {
            session.admin.send("PUT", "/internal/consumer", consumer);
        }
    }
}

}  // namespace headgate::actions

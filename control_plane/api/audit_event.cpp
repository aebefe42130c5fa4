#include "control_plane/api/audit_event.hpp"

#include <nlohmann/json.hpp>

#include "shared/callers/names.hpp"

namespace headgate {
namespace {

constexpr std::size_t longest_audited_value = 512;  // bytes of JSON
constexpr std::array target_members{"consumer", "name", "address", "keyId"};
constexpr std::array detail_members{"added",     "amount",    "billingDay", "billingId", "consumer",
                                    "createdAt", "expiresAt", "expiresIn",  "force",     "id",
                                    "limits",    "plan",      "scopes",     "uri",       "weight"};

Json object_in(const std::string& body) {
    try {
        const Json json = parse_json(body);
        return json.is_object() ? json : Json::object();
    } catch (const InvalidInput&) {
        return Json::object();
    }
}

// What was asked for, and what only the reply can tell.
Json facts_of(const Request& request, const Response& response) {
    Json facts = object_in(request.body);
    facts.update(Json(request.query));
    const Json reply = object_in(response.body);
    for (const char* name : {"added", "consumer", "id"}) {
        if (reply.contains(name)) {
            facts[name] = reply[name];
        }
    }
    // A new key gets its consumer's plan, if the request names none.
    if (reply.contains("key") && reply.contains("plan")) {
        facts["plan"] = reply["plan"];
    }
    if (facts.contains("key") && facts["key"].is_string()) {
        facts["keyId"] = short_digest(facts["key"].get<std::string>());
    }
    return facts;
}

std::string target_of(std::string_view pattern, const Request& request, const Json& facts) {
    if (const std::size_t variable = pattern.find('{'); variable != std::string_view::npos) {
        const auto slashes = std::ranges::count(pattern.substr(0, variable), '/');
        return request.segment(static_cast<std::size_t>(slashes) - 1);
    }
    for (const char* name : target_members) {
        if (facts.contains(name) && facts[name].is_string()) {
            return facts[name].get<std::string>();
        }
    }
    return "fleet";
}

}  // namespace

Json audit_event(const AdminApi::Operation& operation, const std::string& actor,
                 const Request& request, const Response& response) {
    const Json facts = facts_of(request, response);
    const std::string target = target_of(operation.path.text(), request, facts);
    Json details = Json::object();
    for (const char* name : detail_members) {
        if (facts.contains(name) && facts[name] != target) {
            const bool fits = json_text(facts[name]).size() <= longest_audited_value;
            details[name] = fits ? facts[name] : Json("...");
        }
    }
    return {{"actor", actor},
            {"address", request.header("x-headgate-peer")},
            {"action", operation.policy.action},
            {"target", target.substr(0, longest_audited_value)},
            {"details", std::move(details)}};
}

}  // namespace headgate

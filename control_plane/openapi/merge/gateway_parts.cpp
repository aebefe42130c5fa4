#include "control_plane/openapi/merge/gateway_parts.hpp"

#include <fmt/format.h>

namespace headgate::openapi {
namespace {

constexpr const char* key_scheme = "GatewayKey";
constexpr const char* token_scheme = "GatewayToken";

std::string period_in_words(Millis period) {
    switch (period) {
        case second_ms: return "a second";
        case minute_ms: return "a minute";
        case hour_ms: return "an hour";
        default: return "in " + format_duration(period);
    }
}

std::string limit_in_words(const Limit& limit) {
    const auto amount = fmt::group_digits(limit.amount);
    switch (limit.kind) {
        case LimitKind::daily_quota: return fmt::format("{} a day (UTC)", amount);
        case LimitKind::monthly_quota: return fmt::format("{} a month (UTC)", amount);
        case LimitKind::concurrency: return fmt::format("{} at once", amount);
        case LimitKind::credits: return "prepaid credits (402 when they are short)";
        default:
            return fmt::format("{} {}", amount, period_in_words(limit.period)) +
                   (limit.capacity == limit.amount
                        ? ""
                        : fmt::format(", in bursts of up to {}", limit.capacity));
    }
}

std::string limits_in_words(const Plan& plan) {
    std::vector<std::string> limits;
    std::ranges::transform(plan.limits, std::back_inserter(limits), [](const Limit& limit) {
        return limit_in_words(limit) + (limit.shadow ? " (not enforced)" : "");
    });
    return fmt::to_string(fmt::join(limits, "; "));
}

std::string cost_in_words(const routing::Route& route) {
    if (route.cost_source == CostSource::fixed) {
        return std::to_string(route.cost);
    }
    return fmt::format("{}, with a reserve of {} held until then",
                       route.cost_source == CostSource::usage ? "the tokens in the reply's `usage`"
                                                              : "known with the reply",
                       route.cost);
}

std::string plans_in_words(const std::vector<std::string>& plans) {
    std::vector<std::string> words;
    std::ranges::transform(plans, std::back_inserter(words), [](const std::string& plan) {
        return plan == private_plans ? "by agreement" : '`' + plan + '`';
    });
    return fmt::to_string(fmt::join(words, " or "));
}

void add_requirement(Json& operation, const routing::Requirement& requirement) {
    if (requirement.empty()) {
        return;
    }
    if (std::vector<std::string> plans = requirement.plans; !plans.empty()) {
        std::erase(plans, private_plans);
        operation["x-headgate-plans"] = plans;
    }
    if (!requirement.scopes.empty()) {
        operation["x-headgate-scopes"] = requirement.scopes;
    }
    operation["responses"].emplace(
        "403", Json::object({{"$ref", "#/components/responses/GatewayForbidden"}}));
}

Json integer_header(const char* description) {
    return {{"description", description}, {"schema", Json::object({{"type", "integer"}})}};
}

Json refusal(const char* description) {
    Json response = Json::object({{"description", description}});
    response["content"]["application/problem+json"]["schema"]["$ref"] =
        "#/components/schemas/GatewayProblem";
    return response;
}

// A key or a token joins each of the service's alternatives, since the two are checked apart.
Json with_credentials(const Json& own, const Gateway& gateway) {
    Json alternatives = Json::array();
    const auto add = [&](const char* scheme) {
        for (Json requirement : own.empty() ? Json::array({Json::object()}) : own) {
            requirement[scheme] = Json::array();
            alternatives.push_back(std::move(requirement));
        }
    };
    add(key_scheme);
    if (gateway.takes_tokens) {
        add(token_scheme);
    }
    return alternatives;
}

void add_key(Json& operation, const Gateway& gateway, bool is_required) {
    Json own = elements(field(operation, "security"));
    if (own.empty() && !is_required) {
        return;  // the document's default holds, or the service's `security: []`
    }
    Json alternatives = with_credentials(own, gateway);
    if (!is_required) {
        alternatives.insert(alternatives.end(), own.begin(), own.end());
    }
    operation["security"] = std::move(alternatives);
}

}  // namespace

std::string introduction(const Gateway& gateway) {
    std::string text = fmt::format(
        "Send your API key in the `{}` header{}. Each request spends its operation's cost from "
        "your "
        "plan. Over a limit the reply is 429, and `Retry-After` says how many seconds to wait; a "
        "refused request costs nothing, and a 5xx is not billed.\n",
        gateway.key_header, gateway.bearer ? ", or as a bearer token" : "");
    if (!gateway.self_service.empty()) {
        text += fmt::format("\n`GET {}` with your key shows your own limits and usage.\n",
                            gateway.self_service);
    }
    text +=
        gateway.takes_tokens ? "\nA JWT in `Authorization: Bearer` serves as a key does.\n" : "";
    text += gateway.plans.empty() ? "" : "\n| Plan | Units of cost |\n|---|---|\n";
    for (const Plan& plan : gateway.plans) {
        text += fmt::format("| `{}`{} | {} |\n", plan.name,
                            plan.name == gateway.anonymous_plan ? " (also without a key)" : "",
                            limits_in_words(plan));
    }
    return text;
}

Json gateway_components(const Gateway& gateway) {
    Json components;
    Json& problem = components["schemas"]["GatewayProblem"];
    problem["description"] = "Why the gateway refused a request (RFC 9457).";
    problem["type"] = "object";
    for (const char* property : {"type", "title", "detail"}) {
        problem["properties"][property]["type"] = "string";
    }
    problem["properties"]["status"]["type"] = "integer";

    components["responses"]["GatewayUnauthorized"] =
        refusal("The API key is not valid, or is missing where one is required.");
    components["responses"]["GatewayForbidden"] =
        refusal("The caller's plan or scopes do not allow this operation.");
    Json over_limit = refusal("A limit of the caller's plan is used up.");
    over_limit["headers"] = {
        {"Retry-After", integer_header("Seconds until the request can pass.")},
        {"X-RateLimit-Limit", integer_header("The size of the tightest limit.")},
        {"X-RateLimit-Remaining", integer_header("What is left of it.")},
        {"X-RateLimit-Reset", integer_header("Seconds until it is whole again.")}};
    components["responses"]["GatewayTooManyRequests"] = std::move(over_limit);

    components["securitySchemes"][key_scheme] = {{"type", "apiKey"},
                                                 {"in", "header"},
                                                 {"name", gateway.key_header},
                                                 {"description", "Your key to this API."}};
    if (gateway.takes_tokens) {
        components["securitySchemes"][token_scheme] = {
            {"type", "http"},
            {"scheme", "bearer"},
            {"bearerFormat", "JWT"},
            {"description", "A token, in place of a key."}};
    }
    return components;
}

Json default_security(const Gateway& gateway) {
    Json alternatives = with_credentials(Json::array(), gateway);
    alternatives.push_back(Json::object());
    return alternatives;
}

std::string terms_in_words(const routing::Route& route) {
    std::string text =
        fmt::format("**Cost:** {} · **API key:** {}", cost_in_words(route), name_of(route.auth));
    if (!route.requirement.plans.empty()) {
        text += " · **Plan:** " + plans_in_words(route.requirement.plans);
    }
    if (!route.requirement.scopes.empty()) {
        text += fmt::format(" · **Scopes:** `{}`", fmt::join(route.requirement.scopes, "`, `"));
    }
    if (!route.own_limits.limits.empty()) {
        text += " · **Requests for each caller:** " + limits_in_words(route.own_limits);
    }
    if (route.shadow) {
        text += " · **Limits:** not enforced";
    }
    if (route.cache_seconds != 0) {
        text += fmt::format(" · **Cached:** {} s", route.cache_seconds);
    }
    return text;
}

void add_gateway_terms(Json& operation, const Gateway& gateway, const routing::Route& route,
                       bool is_stale) {
    const std::string own = text_of(field(operation, "description"));
    operation["description"] = fmt::format("{}{}{}{}", terms_in_words(route),
                                           is_stale ? " · **Stale:** this may be out of date" : "",
                                           own.empty() ? "" : "\n\n", own);
    operation["x-headgate-cost"] = route.cost;
    if (route.cost_source != CostSource::fixed) {
        operation["x-headgate-cost-from"] = name_of(route.cost_source);
    }
    operation["x-headgate-auth"] = name_of(route.auth);
    if (is_stale) {
        operation["x-headgate-stale"] = true;
    }
    add_key(operation, gateway, route.auth == routing::Auth::required);
    add_requirement(operation, route.requirement);
    // Where the service describes a status of its own, its words stand.
    operation["responses"].emplace(
        "401", Json::object({{"$ref", "#/components/responses/GatewayUnauthorized"}}));
    operation["responses"].emplace(
        "429", Json::object({{"$ref", "#/components/responses/GatewayTooManyRequests"}}));
}

}  // namespace headgate::openapi

#include <nlohmann/json.hpp>

#include "control_plane/client/actions.hpp"
#include "control_plane/client/listing.hpp"
#include "control_plane/client/table.hpp"
#include "control_plane/registry/route_terms.hpp"
#include "shared/callers/consumer_terms.hpp"

namespace headgate::actions {
namespace {

constexpr const char* consumers_path = "/internal/consumer";

// As they are written on the command line.
Json with_limits_in_words(Json row) {
    const Plan plan = read_limits(Field(row, Field::Typing::stored)["limits"]);
    row["limits"] = plan.limits.empty() ? Json() : Json(format_limits(plan.limits));
    return row;
}

Json limits_from_words(const std::string& text) {
    try {
        return limits_json({"", parse_limits(text)});
    } catch (const InvalidInput& error) {
        throw InvalidInput("{}; limits are written as in 'rate=5/s burst=10, quota=900 window=day'",
                           error.what());
    }
}

std::vector<Column> consumer_columns() {
    return {{"CONSUMER", "consumer"},
            {"PLAN", "plan"},
            {"BILLING DAY", "billingDay"},
            {"BILLING ID", "billingId"},
            {"OWN LIMITS", "limits"}};
}

void print_plans(Json plans) {
    std::ranges::transform(plans, plans.begin(), with_limits_in_words);
    print_table(plans, {{"PLAN", "name"}, {"FROM", "source"}, {"LIMITS", "limits"}});
}

std::string plan_path(const std::string& name) {
    check_plan_name(name);
    return "/internal/plan/" + name;
}

void require_consumer(const Session& session, const std::string& consumer) {
    const Json page = parse_json(session.admin.get(consumers_path, {{"consumer", consumer}}));
    if (page.at("consumers").empty()) {
        throw InvalidInput("no consumer is named \"{}\"", consumer);
    }
}

Json consumer_member(const std::string& name, const std::string& text) {
    if (text == "none" && name != "plan") {
        return nullptr;
    }
    if (name == "billingDay") {
        return parse_count("--billing-day", text, 1, last_billing_day);
    }
    return name == "limits" ? limits_from_words(text) : Json(text);
}

}  // namespace

void set_consumer(const Session& session, const std::string& consumer, const Options& options) {
    Json body = {{"consumer", consumer}};
    for (const auto& [name, text] : options) {
        body[name] = consumer_member(name, text);
    }
    const std::string reply = session.admin.send("PUT", consumers_path, body);
    session.json
        ? fmt::print("{}", reply)
        : print_table(Json::array({with_limits_in_words(parse_json(reply))}), consumer_columns());
}

// A misspelt name must not make a new consumer.
void move_consumer(const Session& session, const std::string& consumer, const std::string& plan) {
    require_consumer(session, consumer);
    const std::string reply =
        session.admin.send("PUT", consumers_path, {{"consumer", consumer}, {"plan", plan}});
    fmt::print("{}", session.json ? reply : fmt::format("{} is on the plan {}\n", consumer, plan));
}

void list_consumers(const Session& session, const std::string& consumer) {
    if (!consumer.empty()) {
        require_consumer(session, consumer);
    }
    print_listing(session, {consumers_path, "consumers", consumer}, consumer_columns(),
                  with_limits_in_words);
}

void erase_consumer(const Session& session, const std::string& consumer) {
    session.admin.send("DELETE", consumers_path, nullptr, {{"consumer", consumer}});
    fmt::print("{}\n", session.json ? R"({"erased":true})" : consumer + " is erased");
}

void set_plan(const Session& session, const std::string& name, const std::string& limits) {
    const std::string reply =
        session.admin.send("PUT", plan_path(name), {{"limits", limits_from_words(limits)}});
    session.json ? fmt::print("{}", reply) : print_plans(Json::array({parse_json(reply)}));
}

void list_plans(const Session& session) {
    const std::string reply = session.admin.get("/internal/plan");
    session.json ? fmt::print("{}", reply) : print_plans(parse_json(reply));
}

void delete_plan(const Session& session, const std::string& name) {
    session.admin.send("DELETE", plan_path(name), nullptr);
    fmt::print("{}\n", session.json ? R"({"deleted":true})" : name + " is deleted");
}

}  // namespace headgate::actions

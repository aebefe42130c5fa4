#include "control_plane/plans/plan_store.hpp"

#include "embedded/plans_lua.hpp"
#include "shared/callers/consumer_terms.hpp"
#include "shared/redis/resp.hpp"

namespace headgate {
namespace {

std::string plans_key(const RedisNames& names, std::string_view part) {
    return (names.prefix() + ":{plans1}:").append(part);
}

}  // namespace

std::string plan_book_key(const RedisNames& names) {
    return plans_key(names, "book");
}

std::string plans_channel(const RedisNames& names) {
    return plans_key(names, "changes");
}

Store::Call plans_step(const RedisNames& names, redis::Words step) {
    step.insert(step.begin(), plans_channel(names));
    return {
        plan_book_key(names), std::move(step), embedded::plans_lua, {plans_key(names, "nodes")}};
}

PlanBook read_plan_book(Store& store) {
    const std::string book = plan_book_key(store.names());
    return PlanBook::from_fields(redis::fields(store.run({book, {"HGETALL", book}})));
}

void store_plan(Store& store, const Plan& plan) {
    store.run(plans_step(store.names(), {"put", plan.name, format_limits(plan.limits)}));
}

void drop_plan(Store& store, const std::string& name) {
    store.run(plans_step(store.names(), {"delete", name}));
}

}  // namespace headgate

#include <nlohmann/json.hpp>

#include "control_plane/api/store_jobs.hpp"
#include "control_plane/consumers/counters.hpp"
#include "control_plane/consumers/key_ring.hpp"
#include "control_plane/settings/callers.hpp"
#include "control_plane/system/log.hpp"
#include "control_plane/text/calendar.hpp"
#include "shared/callers/names.hpp"

namespace headgate {
namespace {

constexpr std::int64_t usual_key_page = 100;
constexpr std::int64_t largest_key_page = 1000;
constexpr std::size_t largest_import = 1000;

Json shown_key(const ApiKey& key, Millis now) {
    Json json = key_json(key);
    json["status"] = key.status(now);
    return json;
}

ApiKey existing(std::optional<ApiKey> key) {
    if (!key) {
        throw Declined(Declined::Why::not_found, "no key has this id");
    }
    return std::move(*key);
}

std::string id_in_path(const Job& job) {
    return job.request.segment(2);
}

// A consumer that exists needs none named.
std::string plan_for_new_key(Job& job, const Field& field, const std::string& consumer) {
    std::string plan =
        field ? read_plan_name(field, *job.settings) : plans_of(job.store, {&consumer, 1}).front();
    if (plan.empty()) {
        field.fail("is required for a new consumer");
    }
    return plan;
}

Response post_key(Job& job) {
    const Json json = parse_json(job.request.body);
    const Field body(json);
    body.allow_only({"consumer", "plan", "expiresAt", "expiresIn"});
    ApiKey key;
    key.consumer = body["consumer"].parsed(parse_consumer_name);
    key.created = job.now;
    key.expires = read_expiry(body, job.now);
    if (key.expires && *key.expires <= job.now) {
        body["expiresAt"].fail("is in the past");
    }
    key.plan = plan_for_new_key(job, body["plan"], key.consumer);
    const std::string text = new_key_text(key.plan);
    key.id = short_digest(text);
    const Addition addition = add_keys(job.store, {&key, 1}).front();
    if (addition.outcome == Addition::Outcome::refused) {
        return problem(409, addition.cause, "plan");
    }
    logging::info("consumer \"{}\": the key {} was issued", key.consumer, key.id);
    Json issued = shown_key(key, job.now);
    issued["key"] = text;
    return json_response(201, issued);
}

Response get_keys(Job& job) {
    const Json json = job.query();
    const Field query(json, Field::Typing::text);
    const auto most = query["limit"] ? query["limit"].number(1, largest_key_page) : usual_key_page;
    const KeyPage page =
        list_keys(job.store, query["consumer"] ? query["consumer"].parsed(parse_consumer_name) : "",
                  query["after"].optional_text().value_or(""), static_cast<std::size_t>(most));
    Json keys = Json::array();
    for (const ApiKey& key : page.keys) {
        keys.push_back(shown_key(key, job.now));
    }
    return json_response(
        200, {{"keys", std::move(keys)}, {"next", page.next.empty() ? Json() : Json(page.next)}});
}

Response get_key(Job& job) {
    return json_response(200, shown_key(existing(find_key(job.store, id_in_path(job))), job.now));
}

Response patch_key(Job& job) {
    const Json json = parse_json(job.request.body);
    const Field body(json);
    body.allow_only({"expiresAt", "expiresIn"});
    const auto when = read_expiry(body, job.now);
    if (!when && !json.contains("expiresAt")) {
        body["expiresAt"].fail("is required; null means never");
    }
    const ApiKey key = existing(set_expiry(job.store, id_in_path(job), when));
    logging::info("consumer \"{}\": the key {} expires {}", key.consumer, key.id,
                  when ? "at " + format_time(*when) : "never");
    return json_response(200, shown_key(key, job.now));
}

Response delete_key(Job& job) {
    const ApiKey key = existing(revoke_key(job.store, id_in_path(job), job.now));
    logging::info("consumer \"{}\": the key {} was revoked", key.consumer, key.id);
    return {};
}

// One key that cannot be taken must not keep the rest of a backup out.
Response import_keys(Job& job) {
    const Json json = parse_json(job.request.body);
    const Field body(json);
    body.allow_only({"keys"});
    std::vector<ApiKey> keys;
    std::vector<std::size_t> places;
    std::map<std::size_t, std::string> refusals;
    for (const Field& item : body["keys"].items(largest_import)) {
        const std::size_t place = places.size() + refusals.size();
        ApiKey key = read_imported_key(item, job.now);
        if (job.settings->find_plan(key.plan) == nullptr) {
            constexpr std::size_t longest_shown = 16;  // what is longer may be a misplaced key
            refusals[place] = key.plan.size() <= longest_shown
                                  ? no_such_plan(key.plan, *job.settings)
                                  : no_such_plan(key.plan.substr(0, 4) + "...", *job.settings);
        } else {
            keys.push_back(std::move(key));
            places.push_back(place);
        }
    }
    const std::vector<Addition> additions = add_keys(job.store, keys);
    for (std::size_t i = 0; i < additions.size(); ++i) {
        if (additions[i].outcome == Addition::Outcome::refused) {
            refusals[places[i]] = additions[i].cause;
        }
    }
    const auto count = [&](auto outcome) {
        return std::ranges::count(additions, outcome, &Addition::outcome);
    };
    Json result = {{"added", count(Addition::Outcome::added)},
                   {"known", count(Addition::Outcome::known)},
                   {"refused", Json::array()}};
    for (const auto& [place, cause] : refusals) {
        result["refused"].push_back({{"index", place}, {"detail", cause}});
    }
    logging::info("{} keys were imported", count(Addition::Outcome::added));
    return json_response(200, result);
}

// The name is in the body, since it may hold anything that a path cannot.
Response put_consumer(Job& job) {
    const Json json = parse_json(job.request.body);
    const Field body(json);
    body.allow_only({"consumer", "plan"});
    const std::string consumer = body["consumer"].parsed(parse_consumer_name);
    const std::string plan = read_plan_name(body["plan"], *job.settings);
    if (const Plan* old = job.settings->find_plan(plans_of(job.store, {&consumer, 1}).front())) {
        inherit_quotas(job.store, {{CallerKind::consumer, consumer}, old->name, {old, 1}});
    }
    if (!move_consumer(job.store, consumer, plan)) {
        return problem(404, fmt::format("no consumer is named \"{}\"", consumer), "consumer");
    }
    logging::info(R"(consumer "{}": moved to the plan "{}")", consumer, plan);
    return json_response(200, {{"consumer", consumer}, {"plan", plan}});
}

}  // namespace

void add_key_endpoints(AdminApi& api, const Node& node) {
    add_job(api, node, "POST", "/internal/key", post_key);
    add_job(api, node, "GET", "/internal/key", get_keys, {"consumer", "after", "limit"});
    add_job(api, node, "POST", "/internal/key/import", import_keys);
    add_job(api, node, "GET", "/internal/key/{id}", get_key);
    add_job(api, node, "PATCH", "/internal/key/{id}", patch_key);
    add_job(api, node, "DELETE", "/internal/key/{id}", delete_key);
    add_job(api, node, "PUT", "/internal/consumer", put_consumer);
}

}  // namespace headgate

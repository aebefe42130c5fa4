#include "ngx_module/config/directives.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>

#include "ngx_module/config/parameters.hpp"
#include "ngx_module/redis/config.hpp"
#include "shared/routing/path.hpp"
#include "shared/text/invalid_input.hpp"

namespace headgate {
namespace {

void allow_once(ngx_conf_t* cf, MainConfig& config) {
    const auto name = view(*static_cast<ngx_str_t*>(cf->args->elts));
    if (std::ranges::find(config.seen, name) != config.seen.end()) {
        throw InvalidInput("\"{}\" is given twice", name);
    }
    config.seen.push_back(name);
}

void check_later(ngx_conf_t* cf, std::function<void()> check) {
    main_config(cf).checks.push_back(
        {fmt::format("{}:{}", view(cf->conf_file->file.name), cf->conf_file->line),
         std::move(check)});
}

const PlanConfig& plan_named(const MainConfig& config, std::string_view name) {
    const PlanConfig* plan = config.find_plan(name);
    if (plan == nullptr) {
        throw InvalidInput("unknown plan \"{}\": define it with headgate_plan", name);
    }
    return *plan;
}

// Points `plan` at the plan of that name, once all plans are known.
void link_plan(ngx_conf_t* cf, std::string_view name, const PlanConfig*& plan) {
    check_later(cf, [&config = main_config(cf), name, &plan] { plan = &plan_named(config, name); });
}

CostSource read_cost_source(const Parameters& parameters, const LocationConfig& location) {
    const auto name = parameters.find("from=");
    if (!name) {
        return CostSource::fixed;
    }
    if (!parameters.find("cost=")) {
        throw InvalidInput("from= needs cost=N, which is reserved until the reply is there");
    }
    const CostSource source = parse_cost_source(*name);
    const auto disagrees = [&](const auto* rule) {
        return rule->cost.source != CostSource::fixed && rule->cost.source != source;
    };
    if ((location.usage != nullptr && disagrees(location.usage)) ||
        (location.rules != nullptr && std::ranges::any_of(*location.rules, disagrees))) {
        throw InvalidInput("all from= in one block must name the same source");
    }
    return source;
}

Cost read_cost(ngx_conf_t* cf, const Parameters& parameters, const LocationConfig& location) {
    const Value value(cf, parameters.find("cost=").value_or("1"));
    const CostSource source = read_cost_source(parameters, location);
    if (!value.is_fixed()) {
        return {1, value, source};
    }
    return {parse_count("cost", value.text(), 0, max_cost), std::nullopt, source};
}

std::vector<std::string> read_list(const Parameters& parameters, std::string_view name) {
    std::vector<std::string> names;
    routing::for_each_piece(parameters.find(name).value_or(""), ",",
                            [&](std::string_view each) { names.emplace_back(each); });
    if (names.empty() && parameters.find(name)) {
        throw InvalidInput("{} needs at least one name", name);
    }
    return names;
}

void check_cost(const Rule& rule) {
    const Tokens highest = rule.plan->plan.highest_cost();
    if (rule.cost.fixed > highest) {
        throw InvalidInput("cost {} can never pass: plan \"{}\" holds at most {}", rule.cost.fixed,
                           rule.plan->plan.name, highest);
    }
}

void require_redis(ngx_conf_t* cf, std::string_view directive) {
    check_later(cf, [&config = main_config(cf), directive] {
        if (config.redis == nullptr) {
            throw InvalidInput("{} needs headgate_redis", directive);
        }
    });
}

std::optional<ngx_uint_t> variable_of_header(const ngx_http_core_main_conf_t& core,
                                             const std::string& header) {
    std::string name = "http_" + header;
    std::ranges::replace(name, '-', '_');
    for (const auto& variable :
         std::span(static_cast<ngx_http_variable_t*>(core.variables.elts), core.variables.nelts)) {
        if (view(variable.name) == name) {
            return variable.index;
        }
    }
    return std::nullopt;
}

jwt::KeySet read_key_file(ngx_conf_t* cf, std::string_view name) {
    ngx_str_t path = to_ngx(name);
    if (ngx_conf_full_name(cf->cycle, &path, 1) != NGX_OK) {
        throw std::bad_alloc();
    }
    try {
        std::ifstream file(std::string(view(path)), std::ios::binary);
        std::string text(jwt::largest_key_document, '\0');
        file.read(text.data(), std::ssize(text));
        if (!file.eof()) {
            throw InvalidInput("cannot read it, or it is larger than 1 MB");
        }
        text.resize(static_cast<std::size_t>(file.gcount()));
        jwt::KeySet keys = jwt::parse_key_set(text);
        if (keys.empty()) {
            throw InvalidInput("it has no usable key");
        }
        return keys;
    } catch (const InvalidInput& error) {
        throw InvalidInput("{}: {}", view(path), error.what());
    }
}

jwt::Issuer issuer_from(std::string_view name, const Parameters& parameters) {
    jwt::Issuer issuer{jwt::parse_issuer_name(name)};
    for (const auto& [parameter, text] : {std::pair{"issuer=", &issuer.id},
                                          {"caller_claim=", &issuer.caller_claim},
                                          {"plan_claim=", &issuer.plan_claim},
                                          {"scopes_claim=", &issuer.scopes_claim}}) {
        if (const auto given = parameters.find(parameter)) {
            *text = jwt::parse_claim_text(*given);
        }
    }
    issuer.audiences = read_list(parameters, "audience=");
    issuer.plan = parameters.find("plan=").value_or("");
    if (const auto leeway = parameters.find("leeway=")) {
        issuer.leeway = jwt::parse_leeway(*leeway);
    }
    issuer.names_consumers = parameters.find("consumers").has_value();
    return issuer;
}

}  // namespace

void read_redis(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    config.redis = read_redis_directive(cf);
    config.limiter.redis = config.redis->names;
    config.limiter.store =
        format_redis_url(config.redis->options.address) + ' ' + config.redis->names.prefix();
    config.limiter.is_cluster = config.redis->options.address.topology == RedisTopology::cluster;
    config.limiter.timeout = config.redis->options.timeout;
}

void read_zone(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    const off_t size = ngx_parse_offset(arguments(cf).data());
    constexpr off_t smallest = off_t{32} << 10U;
    constexpr off_t largest = off_t{64} << 30U;
    if (size < smallest || size > largest) {
        throw InvalidInput("the zone needs a size from 32k to 64g, such as 64m, not \"{}\"",
                           view(arguments(cf)[0]));
    }
    config.zone_size = static_cast<std::size_t>(size);
}

void read_max_parked(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    config.limiter.most_waiting = static_cast<std::size_t>(
        parse_count("headgate_max_parked", view(arguments(cf)[0]), 1, 1'000'000));
}

void read_outage(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    const Parameters parameters(arguments(cf), {"nodes=", "for="});
    const auto nodes = parameters.find("nodes=");
    if (!nodes) {
        throw InvalidInput("headgate_outage needs nodes=N, the size of the fleet");
    }
    const Millis longest = parse_duration(parameters.find("for=").value_or("1m"));
    if (longest > hour_ms) {
        throw InvalidInput("headgate_outage may last at most 1h");
    }
    config.limiter.outage = {parse_count("nodes", *nodes, 1, 1000), longest};
    require_redis(cf, "headgate_outage");
}

void read_plan(ngx_conf_t* cf, MainConfig& config) {
    const auto name = view(arguments(cf)[0]);
    check_plan_name(name);
    const Parameters parameters(
        arguments(cf).subspan(1),
        {"rate=", "burst=", "quota=", "window=", "concurrency=", "credits", "shadow"});
    PlanConfig& known = config.plans[std::string(name)];
    if (known.plan.from_fleet) {
        known = {};
    } else if (known.source != PlanSource::directive) {
        throw InvalidInput("the plan \"{}\" is defined in the gateway's settings too", name);
    }
    Plan& plan = known.plan;
    plan.name = name;
    plan.add(parse_limit({parameters.copy("rate="), parameters.copy("burst="),
                          parameters.copy("quota="), parameters.copy("window="),
                          parameters.copy("concurrency="), parameters.find("shadow").has_value(),
                          parameters.find("credits").has_value()}));
    if (parameters.find("credits")) {
        require_redis(cf, "a plan with credits");
    }
}

void read_keys(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    const Parameters parameters(arguments(cf),
                                {"header=", "bearer", "anonymous=", "unknown=", "unknown_burst="});
    KeysConfig& keys = config.keys;
    if (const auto header = parameters.find("header=")) {
        const auto in_name = [](unsigned char c) {
            return std::isalnum(c) != 0 || c == '-' || c == '_';
        };
        if (header->empty() || !std::ranges::all_of(*header, in_name)) {
            throw InvalidInput("\"{}\" is not the name of a header", *header);
        }
        keys.header = *header;
        std::ranges::transform(keys.header, keys.header.begin(),
                               [](unsigned char c) { return c == '_' ? '-' : std::tolower(c); });
        keys.challenge = fmt::format(R"(ApiKey header="{}")", *header);
    }
    keys.bearer = parameters.find("bearer").has_value();
    if (const auto plan = parameters.find("anonymous=")) {
        link_plan(cf, *plan, keys.anonymous);
    }
    keys.unknown = parse_limit(
        {parameters.copy("unknown=").value_or("60r/m"),
         parameters.copy("unknown_burst=").value_or(std::to_string(keys.unknown.capacity)),
         {},
         {}});
}

void read_key_pattern(ngx_conf_t* cf, MainConfig& config) {
    const Parameters parameters(arguments(cf).subspan(1), {"plan=", "ceiling="});
    const auto plan = parameters.find("plan=");
    if (!plan) {
        throw InvalidInput("headgate_key_pattern needs plan=NAME");
    }
    PatternConfig& pattern = *config.keys.patterns.emplace_back(
        std::make_unique<PatternConfig>(PatternConfig{KeyPattern(view(arguments(cf)[0]))}));
    link_plan(cf, *plan, pattern.plan);
    link_plan(cf, parameters.find("ceiling=").value_or(*plan), pattern.ceiling);
}

// Only the generated config says `fetched`: its keys come with the upstream config.
void read_jwt(ngx_conf_t* cf, MainConfig& config) {
    const Parameters parameters(
        arguments(cf).subspan(1),
        {"issuer=", "audience=", "jwks_file=", "plan=", "leeway=", "caller_claim=", "plan_claim=",
         "scopes_claim=", "consumers", "fetched"});
    const auto file = parameters.find("jwks_file=");
    if (!file && !parameters.find("fetched")) {
        throw InvalidInput("headgate_jwt needs jwks_file=FILE");
    }
    const jwt::Issuer issuer = issuer_from(view(arguments(cf)[0]), parameters);
    config.keys.tokens.add_issuer(issuer,
                                  file ? std::optional(read_key_file(cf, *file)) : std::nullopt);
    if (issuer.names_consumers) {
        require_redis(cf, "headgate_jwt with \"consumers\"");
        return;
    }
    check_later(cf, [&config, plan = issuer.plan] {
        if (!plan.empty()) {
            plan_named(config, plan);
        } else if (config.keys.anonymous == nullptr) {
            throw InvalidInput("headgate_jwt needs plan=NAME where there is no anonymous plan");
        }
    });
}

void read_usage_spool(ngx_conf_t* cf, MainConfig& config) {
    allow_once(cf, config);
    // nginx makes the folder, and gives it to the workers' user.
    ngx_path_t*& path = config.usage_spool = make_in<ngx_path_t>(cf->pool);
    path->name = arguments(cf)[0];
    path->conf_file = cf->conf_file->file.name.data;
    path->line = cf->conf_file->line;
    if (ngx_conf_full_name(cf->cycle, &path->name, 0) != NGX_OK ||
        ngx_add_path(cf, &path) != NGX_OK) {
        throw InvalidInput("cannot keep usage in \"{}\"", view(path->name));
    }
}

void read_limit(ngx_conf_t* cf, LocationConfig& location) {
    const auto plan = view(arguments(cf)[0]);
    const Parameters parameters(arguments(cf).subspan(1),
                                {"key=", "cost=", "from=", "shadow", "shadow="});
    if (location.rules == nullptr) {
        location.rules = make_in<std::vector<Rule*>>(cf->pool);
    }
    if (plan == exempt_plan) {
        return;
    }
    if (location.rules->size() == most_rules) {
        throw InvalidInput("one block takes at most {} headgate_limit directives", most_rules);
    }
    const auto key = parameters.find("key=");
    if (plan == identified_caller && key) {
        throw InvalidInput("the plan {} brings its own key", identified_caller);
    }

    Rule& rule = *location.rules->emplace_back(make_in<Rule>(cf->pool));
    rule.plan_name = Value(cf, plan);
    rule.by_caller = plan == identified_caller || key == identified_caller;
    if (key && !rule.by_caller) {
        rule.key = Value(cf, *key);
    }
    rule.cost = read_cost(cf, parameters, location);
    rule.shadow = parameters.find("shadow").has_value();
    if (const auto condition = parameters.find("shadow=")) {
        rule.shadow_if = Value(cf, *condition);
    }
    if (rule.plan_name.is_fixed() && plan != identified_caller) {
        link_plan(cf, plan, rule.plan);
        check_later(cf, [&rule] { check_cost(rule); });
    }
    main_config(cf).in_use = true;
}

void read_auth(ngx_conf_t* cf, LocationConfig& location) {
    if (location.auth != nullptr) {
        throw InvalidInput("\"headgate_auth\" is given twice");
    }
    const Value mode(cf, view(arguments(cf)[0]));
    if (mode.is_fixed() && mode.text() != "required" && mode.text() != "optional" &&
        mode.text() != "ignored" && mode.text() != "off") {
        throw InvalidInput("headgate_auth takes required, optional, ignored or off, not \"{}\"",
                           mode.text());
    }
    const Parameters parameters(arguments(cf).subspan(1), {"key=", "plans=", "scopes="});
    routing::Requirement requirement{read_list(parameters, "plans="),
                                     read_list(parameters, "scopes=")};
    requirement.normalize();
    if (!requirement.empty() && mode.is_fixed() && mode.text() != "required") {
        throw InvalidInput(R"(plans= and scopes= go with "required", not "{}")", mode.text());
    }
    for (const std::string& plan : requirement.plans) {
        check_later(cf, [&config = main_config(cf), plan] { plan_named(config, plan); });
    }
    const auto key = parameters.find("key=");
    location.auth = make_in<AuthRule>(
        cf->pool, AuthRule{mode, key ? std::optional(Value(cf, *key)) : std::nullopt,
                           std::move(requirement)});
    main_config(cf).in_use = main_config(cf).keys.in_use = true;
}

void read_usage(ngx_conf_t* cf, LocationConfig& location) {
    if (location.usage != nullptr) {
        throw InvalidInput("\"headgate_usage\" is given twice");
    }
    const Parameters parameters(arguments(cf).subspan(1), {"cost=", "from="});
    location.usage = make_in<UsageRule>(cf->pool, UsageRule{Value(cf, view(arguments(cf)[0])),
                                                            read_cost(cf, parameters, location)});
    main_config(cf).in_use = true;
    require_redis(cf, "headgate_usage");
}

void finish_main_config(ngx_conf_t* cf, MainConfig& config) {
    const auto* core = core_config(cf);
    config.keys.header_variable = variable_of_header(*core, config.keys.header);
    if (config.usage_spool == nullptr && core->servers.nelts > 0) {
        // The one folder that every nginx has and may write to. Others on the machine may share it.
        config.spool_owner = short_digest(view(cf->cycle->conf_file));
        const auto* server = *static_cast<ngx_http_core_srv_conf_t**>(core->servers.elts);
        config.usage_spool = static_cast<ngx_http_core_loc_conf_t*>(
                                 server->ctx->loc_conf[ngx_http_core_module.ctx_index])
                                 ->client_body_temp_path;
    }
    for (const auto& [place, run] : std::exchange(config.checks, {})) {
        try {
            run();
        } catch (const InvalidInput& error) {
            throw InvalidInput("{} (at {}), found at the end of the http block", error.what(),
                               place);
        }
    }
}

void inherit(const LocationConfig& parent, LocationConfig& location) {
    location.rules = location.rules != nullptr ? location.rules : parent.rules;
    location.auth = location.auth != nullptr ? location.auth : parent.auth;
    location.usage = location.usage != nullptr ? location.usage : parent.usage;
    location.adaptive = location.adaptive != nullptr ? location.adaptive : parent.adaptive;
    ngx_conf_merge_value(location.ietf_headers, parent.ietf_headers, 0);
    location.has_gate =
        location.routed || (location.rules != nullptr && !location.rules->empty()) ||
        (location.auth != nullptr && location.auth->mode.text() != "off") ||
        (location.usage != nullptr && location.usage->service.text() != "off") ||
        (location.adaptive != nullptr && location.adaptive->service.text() != "off");
}

}  // namespace headgate

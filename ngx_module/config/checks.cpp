#include "ngx_module/config/checks.hpp"

#include <algorithm>
#include <utility>

#include "shared/text/invalid_input.hpp"

namespace headgate {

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

void link_plan(ngx_conf_t* cf, std::string_view name, const PlanConfig*& plan) {
    check_later(cf, [&config = main_config(cf), name, &plan] { plan = &plan_named(config, name); });
}

void require_redis(ngx_conf_t* cf, std::string_view directive) {
    check_later(cf, [&config = main_config(cf), directive] {
        if (config.redis == nullptr) {
            throw InvalidInput("{} needs headgate_redis", directive);
        }
    });
}

}  // namespace headgate

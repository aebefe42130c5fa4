#pragma once

#include <functional>
#include <string_view>

#include "ngx_module/config/config.hpp"

namespace headgate {

// Checks of a directive against the others. All throw InvalidInput.

void allow_once(ngx_conf_t* cf, MainConfig& config);
const PlanConfig& plan_named(const MainConfig& config, std::string_view name);

// These three take effect at the end of the http block, so directives may come in any order.
void check_later(ngx_conf_t* cf, std::function<void()> check);
void link_plan(ngx_conf_t* cf, std::string_view name, const PlanConfig*& plan);
void require_redis(ngx_conf_t* cf, std::string_view directive);

}  // namespace headgate

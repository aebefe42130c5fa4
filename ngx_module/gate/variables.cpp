#include "ngx_module/gate/variables.hpp"

#include <array>

#include "ngx_module/gate/passage.hpp"
#include "ngx_module/gate/problem.hpp"
#include "ngx_module/nginx/boundary.hpp"

namespace headgate {
namespace {

std::string_view verdict_variable(const Passage& passage) {
    if (!passage.counted) {
        return {};
    }
    if (passage.refusal != Refusal::none) {
        return verdict_word(passage.refusal);
    }
    switch (passage.decision.shadow_verdict) {
        case Verdict::allowed: return verdict_word(Refusal::none);
        case Verdict::refused:
        case Verdict::impossible: return "shadow_denied";
        default: return "shadow_unavailable";
    }
}

std::string_view source_variable(const Passage& passage) {
    if (!passage.counted) {
        return {};
    }
    if (passage.decision.from_share) {
        return "share";
    }
    return passage.waited ? "redis" : "local";
}

std::string_view plan_variable(const Passage& passage) {
    const Counter* counter = passage.decision.standing.counter;
    return counter != nullptr ? counter->plan : std::string_view();
}

std::string_view consumer_variable(const Passage& passage) {
    return passage.identity != nullptr ? passage.identity->consumer() : "";
}

// What tells callers apart without giving their keys away. Empty for anonymous ones.
std::string_view caller_variable(const Passage& passage) {
    const Identity* identity = passage.identity;
    if (identity == nullptr || !identity->settled || identity->caller.kind == CallerKind::address) {
        return {};
    }
    return view(copy_to(passage.request->pool, caller_digest(identity->caller)));
}

struct Variable {
    std::string_view name;
    std::string_view (*read)(const Passage&);
};

constexpr std::array<Variable, 6> variables{{
    {"headgate_verdict", verdict_variable},
    {"headgate_source", source_variable},
    {"headgate_plan", plan_variable},
    {"headgate_consumer", consumer_variable},
    {"headgate_caller", caller_variable},
    {"headgate_problem", problem_body},
}};

ngx_int_t read_variable(ngx_http_request_t* r, ngx_http_variable_value_t* value,
                        std::uintptr_t index) noexcept {
    return guarded(r->connection->log, ngx_int_t{NGX_ERROR}, [&] {
        const Passage* passage = Passage::find(r->main);
        const auto text = passage != nullptr ? variables.at(index).read(*passage) : "";
        constexpr std::size_t length_mask = (1U << 28U) - 1;
        *value = {};
        value->len = text.size() & length_mask;
        value->data = to_ngx(text).data;
        value->valid = 1;
        value->no_cacheable = 1;
        value->not_found = text.empty();
        return ngx_int_t{NGX_OK};
    });
}

}  // namespace

void add_variables(ngx_conf_t* cf) {
    for (std::size_t index = 0; index < variables.size(); ++index) {
        ngx_str_t name = to_ngx(variables[index].name);
        ngx_http_variable_t* variable = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);
        if (variable == nullptr) {
            throw std::bad_alloc();
        }
        variable->get_handler = read_variable;
        variable->data = index;
    }
}

}  // namespace headgate

#include "ngx_module/gate/variables.hpp"

#include <array>

#include "ngx_module/gate/passage.hpp"
#include "ngx_module/gate/problem.hpp"
#include "ngx_module/gate/token_caller.hpp"
#include "ngx_module/nginx/variables.hpp"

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
    const Counter* counter = passage.decision.status.counter;
    return counter != nullptr ? counter->plan : std::string_view();
}

std::string_view consumer_variable(const Passage& passage) {
    return passage.identity != nullptr ? passage.identity->consumer() : "";
}

std::string_view key_id_variable(const Passage& passage) {
    return passage.identity != nullptr ? passage.identity->key_id : "";
}

// What tells callers apart without giving their keys away. Empty for anonymous ones.
std::string_view caller_variable(const Passage& passage) {
    const Identity* identity = passage.identity;
    if (identity == nullptr || !identity->settled || identity->caller.kind == CallerKind::address) {
        return {};
    }
    return view(copy_to(passage.request->pool, caller_digest(identity->caller)));
}

template <std::string_view (*read)(const Passage&)>
std::string_view of_passage(ngx_http_request_t* r) {
    const Passage* passage = Passage::find(r->main);
    return passage != nullptr ? read(*passage) : "";
}

constexpr auto variables = std::to_array<TextVariable>({
    {"headgate_verdict", of_passage<verdict_variable>},
    {"headgate_source", of_passage<source_variable>},
    {"headgate_plan", of_passage<plan_variable>},
    {"headgate_consumer", of_passage<consumer_variable>},
    {"headgate_key_id", of_passage<key_id_variable>},
    {"headgate_caller", of_passage<caller_variable>},
    {"headgate_problem", of_passage<problem_body>},
    {"headgate_jwks_requests", refetch_requests_variable},
});

}  // namespace

void add_variables(ngx_conf_t* cf) {
    add_text_variables(cf, variables);
}

GateOutcome outcome_of(ngx_http_request_t* r) {
    const Passage* passage = Passage::find(r->main);
    if (passage == nullptr) {
        return {};
    }
    return {plan_variable(*passage), verdict_variable(*passage), source_variable(*passage),
            consumer_variable(*passage)};
}

}  // namespace headgate

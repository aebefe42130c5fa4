#include "ngx_module/gate/own_limits.hpp"

#include "ngx_module/gate/worker.hpp"

namespace headgate {

std::span<const NamedCounter> own_counters(const RequestContext& ctx, const PlanConfig& plan) {
    PackedTerms terms = ctx.identity->own_terms;
    const bool is_own_plan = &plan == ctx.identity->plan;
    const std::size_t most = plan.counters.size() + (is_own_plan ? terms.limits_left() : 0);
    // They own no memory, as a capacity's digits fit inside a string, and so are never destroyed.
    auto* const counters =
        static_cast<NamedCounter*>(ngx_palloc(ctx.request->pool, most * sizeof(NamedCounter)));
    if (counters == nullptr) {
        throw std::bad_alloc();
    }
    std::size_t count = 0;
    const auto add = [&](const Counter& model, const Limit& limit) {
        new (&counters[count++]) NamedCounter{
            ctx.worker.limiter().counter_like(model, on_billing_day(limit, terms.billing_day())),
            std::to_string(limit.capacity)};
    };
    while (is_own_plan && terms.limits_left() > 0) {
        const Limit limit = terms.take_limit();
        add(ctx.worker.plans().model_for(plan, limit), limit);
    }
    const std::span own(counters, count);
    for (const Counter& counter : plan.counters) {
        if (std::ranges::none_of(own, [&](const Counter& other) {
                return share_a_counter(other.limit, counter.limit);
            })) {
            add(counter, counter.limit);
        }
    }
    return {counters, count};
}

const NamedCounter& with_all_texts(ngx_http_request_t* r, const NamedCounter& counter) {
    return counter.refusal_body.empty() ? *make_in<NamedCounter>(r->pool, named(counter)) : counter;
}

}  // namespace headgate

#include "ngx_module/router/routed_request.hpp"

#include <algorithm>

#include "ngx_module/gate/worker.hpp"
#include "ngx_module/router/answer_cache.hpp"
#include "ngx_module/router/request_headers.hpp"
#include "shared/routing/path.hpp"

namespace headgate::gateway {
namespace {

using Outcome = routing::Match::Outcome;

const PlanConfig* own_limits_of(ngx_http_request_t* r, Target& target) {
    PlanConfig& limits = target.own_limits;
    if (limits.plan.limits.empty()) {
        return nullptr;
    }
    if (limits.counters.empty()) {
        main_config(r).worker->plans().add_counters(limits);
    }
    return &limits;
}

void add_requirement(ngx_http_request_t* r, const Target& target, RoutePolicy& policy) {
    if (const routing::Requirement& requirement = target.terms.requirement; !requirement.empty()) {
        policy.requirements =
            make_in<RequirementList>(r->pool, RequirementList{&requirement, policy.requirements});
    }
}

}  // namespace

std::string_view raw_path(const ngx_http_request_t* r) {
    const std::string_view uri = view(r->unparsed_uri);
    return uri.starts_with('?') ? "/" : uri.substr(0, uri.find('?'));
}

ngx_int_t RoutedRequest::route(const routing::Router& router) {
    ngx_http_request_t* r = request_;
    const routing::Match match = router.match(view(r->method_name), path_);
    if (match.outcome != Outcome::found) {
        return match.outcome == Outcome::none ? NGX_HTTP_NOT_FOUND : refuse_spelling(match.outcome);
    }
    take_terms(Target::of(match));
    for (const routing::Router& dissent : service_->dissents()) {
        const routing::Match other = dissent.match(view(r->method_name), path_);
        if (other.outcome == Outcome::found) {
            tighten_terms(Target::of(other));
        } else if (other.outcome != Outcome::none) {
            return refuse_spelling(other.outcome);
        }
    }
    if (r->headers_in.content_length_n > service_->config().max_body_bytes) {
        return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
    }

    Upstream& upstream = service_->upstream();
    holds_place_ = !upstream.drained() && upstream.open_request();
    if (!holds_place_) {
        policy_.refusal = upstream.drained() ? Refusal::service_drained : Refusal::service_full;
    }
    set_route_policy(r, policy_);
    set_upstream_uri();
    fold_underscores(r);
    if (may_use_cache(r, target_->terms)) {
        internals::go_to_location(r, routing::caching_location);
    }
    return NGX_DECLINED;
}

ngx_int_t RoutedRequest::refuse_spelling(Outcome outcome) {
    fault_ = outcome == Outcome::malformed
                 ? "The path holds a dot segment, a control character or a stray % or #."
                 : "The path's case, semicolon or encoded slash leaves its route in doubt.";
    return NGX_HTTP_BAD_REQUEST;
}

void RoutedRequest::take_terms(Target& target) {
    target_ = &target;
    service_ = target.service.shared_from_this();
    policy_ = {service_->config().name,
               target.terms.auth,
               target.terms.cost,
               target.terms.shadow,
               own_limits_of(request_, target),
               service_->adaptive()};
    add_requirement(request_, target, policy_);
}

// The request may reach any instance, so none gets it on laxer terms than it has registered.
void RoutedRequest::tighten_terms(Target& dissent) {
    policy_.auth = routing::stricter(policy_.auth, dissent.terms.auth);
    add_requirement(request_, dissent, policy_);
    policy_.cost = std::max(policy_.cost, dissent.terms.cost);
    policy_.shadow &= dissent.terms.shadow;
    const PlanConfig* limits = own_limits_of(request_, dissent);
    if (limits != nullptr && (policy_.own_limits == nullptr ||
                              routing::is_stricter(limits->plan, policy_.own_limits->plan))) {
        policy_.own_limits = limits;
    }
}

// The service gets the caller's own encoding, less the prefix and with runs of slashes merged, so
// that it sees the very segments that were matched.
void RoutedRequest::set_upstream_uri() {
    const std::size_t stripped = routing::prefix_length(path_, target_->terms.strip_prefix);
    prefix_ = path_.substr(0, stripped);
    while (prefix_.starts_with("//")) {
        prefix_.remove_prefix(1);
    }
    const std::string_view whole = view(request_->unparsed_uri);
    if (stripped == 0 && whole.starts_with('/') && path_.find("//") == std::string_view::npos) {
        internals::set_proxied_uri(request_, request_->unparsed_uri);
        return;
    }
    std::string uri = '/' + std::string(path_.substr(stripped));
    uri.erase(
        std::unique(uri.begin(), uri.end(), [](char a, char b) { return a == '/' && b == a; }),
        uri.end());
    uri += whole.substr(std::min(whole.find('?'), whole.size()));
    internals::set_proxied_uri(request_, copy_to(request_->pool, uri));
}

bool RoutedRequest::count_body(const ngx_chain_t* buffers) {
    for (; buffers != nullptr; buffers = buffers->next) {
        body_bytes_ += ngx_buf_size(buffers->buf);
    }
    return !service_ || body_bytes_ <= service_->config().max_body_bytes;
}

void RoutedRequest::forward(std::string_view scheme, std::string_view request_id) {
    forwarding_ = make_in<Forwarding>(request_->pool, request_, service_->upstream(),
                                      forwarded_headers(request_, scheme, request_id, prefix_));
}

void RoutedRequest::on_reply_header() {
    if (forwarding_ != nullptr) {
        forwarding_->on_reply_header();
    } else {
        give_up_place();  // a caller that is refused may linger, and must not crowd others out
    }
    if (request_->cache != nullptr && target_ != nullptr) {
        set_time_in_cache(request_, target_->terms);
    }
}

std::string_view RoutedRequest::host() const {
    const Peer* peer = forwarding_ != nullptr ? forwarding_->peer() : nullptr;
    if (peer != nullptr) {
        return peer->instance().host;
    }
    return {};
}

void RoutedRequest::give_up_place() {
    if (std::exchange(holds_place_, false)) {
        service_->upstream().close_request();
    }
}

}  // namespace headgate::gateway

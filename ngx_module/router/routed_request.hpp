#pragma once

// A request's way from the router to its service. Whatever the number of services, one location
// proxies for all of them: what differs between them is applied here.

#include "ngx_module/gate/policy.hpp"
#include "ngx_module/http/form_scanner.hpp"
#include "ngx_module/router/request_outcome.hpp"
#include "ngx_module/upstream/forwarding.hpp"

namespace headgate::gateway {

// The path as it stands in the request line.
std::string_view raw_path(const ngx_http_request_t* r);

// It lives in the request's pool.
class RoutedRequest final : public OpenRequestPlace {
public:
    explicit RoutedRequest(ngx_http_request_t* r) : request_(r), path_(raw_path(r)) {}
    ~RoutedRequest() {
        give_up_place();
        if (service_ && !is_counted_) [[unlikely]] {
            count_abandoned(request_, *service_);
        }
    }

    RoutedRequest(const RoutedRequest&) = delete;
    RoutedRequest& operator=(const RoutedRequest&) = delete;

    // NGX_DECLINED if the request may go on to the gate; otherwise the status that refuses it.
    ngx_int_t route(const routing::Router& router);

    // NGX_OK if these next buffers of the body may go on; otherwise the status that refuses it.
    ngx_int_t check_body(const ngx_chain_t* buffers);

    bool take_place() override;

    // In `peer.init`. `scheme` is the caller's. False if the service is full.
    bool forward(std::string_view scheme, std::string_view request_id);

    void on_reply_header();

    // Once the reply's status is final.
    void count() {
        if (service_ && !std::exchange(is_counted_, true)) {
            count_reply(request_, *service_);
        }
    }

    [[nodiscard]] const Target* target() const { return target_; }
    [[nodiscard]] std::string_view path() const { return path_; }
    [[nodiscard]] std::string_view prefix() const { return prefix_; }
    [[nodiscard]] std::string_view instance_host() const {
        return forwarding_ != nullptr ? forwarding_->instance_host() : "";
    }
    [[nodiscard]] std::string_view fault() const { return fault_; }
    [[nodiscard]] std::string_view service_name() const { return policy_.service; }

private:
    ngx_int_t refuse_spelling(routing::Match::Outcome outcome);
    void take_terms(Target& target);
    void tighten_terms(Target& dissent);
    ngx_int_t heed_dissents(std::string_view method);
    ngx_int_t check_override(const routing::Router& router, std::string_view method);
    ngx_int_t refuse_override();
    [[nodiscard]] bool has_same_terms_for(const routing::Router& router,
                                          std::string_view method) const;
    [[nodiscard]] bool admits_form_method(std::string_view method) const;
    [[nodiscard]] bool may_keep_slashes(const routing::Router& router,
                                        std::string_view method) const;
    void set_upstream_uri(bool merge_slashes);
    void give_up_place();

    ngx_http_request_t* request_;
    std::string_view path_;    // as it came, without the query
    std::string_view host_;    // empty while no service has hosts
    std::string_view prefix_;  // the part that the service does not receive
    std::string_view fault_;   // why the router answered 400
    std::shared_ptr<Service> service_;
    const Target* target_ = nullptr;
    bool is_counted_ = false;
    RoutePolicy policy_;
    Forwarding* forwarding_ = nullptr;
    off_t body_bytes_ = 0;
    http::FormScanner* form_ = nullptr;
    bool may_write_ = false;       // its method is not a safe one
    bool found_no_place_ = false;  // after the gate, when the cache had no answer
    bool holds_place_ = false;     // it counts among the service's open requests
};

}  // namespace headgate::gateway

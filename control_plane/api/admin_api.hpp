#pragma once

#include "control_plane/api/access.hpp"
#include "control_plane/api/endpoint_policy.hpp"
#include "shared/routing/pattern.hpp"

namespace headgate {

// The answer to the exception that is being handled.
Response problem_for_exception(const Request& request);

// The admin API: which handler takes a request, who may ask, and what is audited.
class AdminApi {
public:
    struct Operation {
        std::string method;
        routing::Pattern path;
        Access access;
        EndpointPolicy policy;
        std::vector<std::string> parameters;  // that the query may have
        Handler handler;
    };

    // What the handler throws is answered: InvalidInput with 400, anything else with 500.
    void add(std::string method, std::string_view path, Access access, Handler handler,
             std::vector<std::string> parameters = {});

    // A request's answer waits for `done`.
    using Audit =
        std::function<void(const Json& event, bool is_by_instance, std::function<void()> done)>;
    void audit_with(Audit audit) { audit_ = std::move(audit); }

    void handle(const Request& request, const AccessRules& rules, const Respond& respond) const;

    [[nodiscard]] const std::vector<Operation>& operations() const { return operations_; }

private:
    [[nodiscard]] Respond audited(const Operation& operation, const Request& request,
                                  const AccessRules& rules, const Respond& respond) const;

    std::vector<Operation> operations_;
    Audit audit_;
};

}  // namespace headgate

#include "control_plane/api/admin_api.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "control_plane/api/audit_event.hpp"
#include "control_plane/system/log.hpp"
#include "shared/routing/path.hpp"

namespace headgate {
namespace {

void run_operation(const AdminApi::Operation& operation, const Request& request,
                   const Respond& respond) {
    try {
        // A misspelt parameter must not turn "delete one instance" into "delete the service".
        for (const auto& [name, value] : request.query) {
            if (operation.access != Access::open &&
                std::ranges::find(operation.parameters, name) == operation.parameters.end()) {
                throw InvalidField(name, "is not a parameter of this endpoint");
            }
        }
        operation.handler(request, respond);
    } catch (const std::exception&) {
        respond(problem_for_exception(request));
    }
}

}  // namespace

Response problem_for_exception(const Request& request) {
    try {
        throw;
    } catch (const InvalidField& error) {
        return problem(400, error.what(), error.field());
    } catch (const InvalidInput& error) {
        return problem(400, error.what());
    } catch (const std::exception& error) {
        logging::error("{} {}: {}", request.method, request.path, error.what());
        return problem(500, "the control plane failed; its log says why");
    }
}

void AdminApi::add(std::string method, std::string_view path, Access access, Handler handler,
                   std::vector<std::string> parameters) {
    EndpointPolicy policy = policy_for(method, path);
    operations_.push_back({std::move(method), routing::Pattern(path), access, std::move(policy),
                           std::move(parameters), std::move(handler)});
}

Respond AdminApi::audited(const Operation& operation, const Request& request,
                          const AccessRules& rules, const Respond& respond) const {
    if (!audit_ || operation.policy.action.empty()) {
        return respond;
    }
    return [this, &operation, request, actor = rules.actor_of(request), respond](Response reply) {
        if (reply.status >= 300 || reply.is_heartbeat) {
            respond(std::move(reply));
            return;
        }
        audit_(audit_event(operation, actor, request, reply),
               operation.access == Access::service && is_instance_request(request),
               [respond, reply] { respond(reply); });
    };
}

void AdminApi::handle(const Request& request, const AccessRules& rules,
                      const Respond& respond) const {
    std::vector<std::string_view> segments;
    routing::for_each_piece(request.path, "/", [&](auto piece) { segments.push_back(piece); });
    std::string allowed;
    for (const Operation& operation : operations_) {
        if (!operation.path.matches(segments)) {
            continue;
        }
        if (!routing::allows({operation.method}, request.method)) {
            allowed += (allowed.empty() ? "" : ", ") + operation.method;
        } else if (auto refused = rules.refusal(request, operation.access, operation.policy.role)) {
            respond(std::move(*refused));
            return;
        } else {
            run_operation(operation, request, audited(operation, request, rules, respond));
            return;
        }
    }
    if (allowed.empty()) {
        respond(problem(404,
                        "the admin API has no such endpoint: /openapi.json lists them, and the "
                        "console is at /status"));
        return;
    }
    Response response = problem(405, "this endpoint takes " + allowed);
    response.headers["Allow"] = allowed;
    respond(std::move(response));
}

}  // namespace headgate

#include "control_plane/client/admin_client.hpp"

#include <httplib.h>

#include <nlohmann/json.hpp>

namespace headgate {
namespace {

constexpr time_t connect_seconds = 5;
constexpr time_t reply_seconds = 60;
constexpr time_t stream_seconds = 3600;

std::string query_text(const AdminClient::Query& query) {
    std::string text;
    for (const auto& [name, value] : query) {
        if (!value.empty()) {
            text += (text.empty() ? '?' : '&') + name + '=';
        }
        for (const unsigned char c : value) {
            text += fmt::format("%{:02X}", c);
        }
    }
    return text;
}

httplib::Client client_for(const AdminAccess& access, time_t silent_seconds) {
    httplib::Client client(access.url);
    client.set_connection_timeout(connect_seconds);
    client.set_read_timeout(silent_seconds);
    client.set_tcp_nodelay(true);
    client.set_bearer_token_auth(access.token);
    return client;
}

std::runtime_error no_answer(const AdminAccess& access, const httplib::Result& result) {
    return std::runtime_error(fmt::format("no answer from the gateway at {} ({})", access.url,
                                          httplib::to_string(result.error())));
}

std::string body_of_success(AdminClient::Reply reply) {
    if (reply.status >= 300) {
        throw std::runtime_error(cause_of(reply));
    }
    return std::move(reply.body);
}

}  // namespace

std::optional<AdminAccess> find_admin_access(const Path& state_folder) {
    for (const Path& folder : {state_folder / "run", state_folder}) {
        if (const auto text = read_file_if_present(folder / "admin.json")) {
            const Json note = parse_json(*text);
            return AdminAccess{Field(note)["url"].text(), Field(note)["token"].text()};
        }
    }
    return std::nullopt;
}

AdminClient::Reply AdminClient::exchange(const std::string& method, const std::string& path,
                                         const Query& query, const std::string& body) const {
    httplib::Client client = client_for(access_, reply_seconds);
    httplib::Request request;
    request.method = method;
    request.path = path + query_text(query);
    request.body = body;
    request.set_header("Content-Type", "application/json");
    httplib::Result result = client.send(request);
    if (!result) {
        throw no_answer(access_, result);
    }
    return {result->status, std::move(result->body)};
}

std::string AdminClient::get(const std::string& path, const Query& query) const {
    return body_of_success(exchange("GET", path, query));
}

void AdminClient::stream(const std::string& path, const Query& query, const Take& take) const {
    Reply reply;
    const httplib::Result result = client_for(access_, stream_seconds)
                                       .Get(
                                           path + query_text(query),
                                           [&](const httplib::Response& head) {
                                               reply.status = head.status;
                                               return true;
                                           },
                                           [&](const char* bytes, std::size_t size) {
                                               if (reply.status == 200) {
                                                   take({bytes, size});
                                               } else {
                                                   reply.body.append(bytes, size);
                                               }
                                               return true;
                                           });
    if (reply.status == 0) {
        throw no_answer(access_, result);
    }
    if (reply.status != 200) {
        throw std::runtime_error(cause_of(reply));
    }
    if (!result) {
        throw std::runtime_error("the report is cut short; the gateway's log has the cause");
    }
}

std::string AdminClient::send(const std::string& method, const std::string& path, const Json& body,
                              const Query& query) const {
    // Not by json_text, which would mend a name that is not UTF-8 into another name.
    try {
        return body_of_success(exchange(method, path, query, body.is_null() ? "" : body.dump()));
    } catch (const Json::type_error&) {
        throw InvalidInput("an argument is not UTF-8 text");
    }
}

std::string cause_of(const AdminClient::Reply& reply) {
    if (reply.status == 502) {
        return "nginx is running, but its control plane is not: start `headgate serve`";
    }
    const Json problem = Json::parse(reply.body, nullptr, false);
    return Field(problem)["detail"].optional_text().value_or(
        fmt::format("the gateway answered with the status {}", reply.status));
}

}  // namespace headgate

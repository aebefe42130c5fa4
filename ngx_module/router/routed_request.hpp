#pragma once

// A request's way from the router to its service. Whatever the number of services, there is one
// location for HTTP and one for HTTPS: what differs between services is applied here.

#include "ngx_module/router/route_table.hpp"

namespace headgate::gateway {

struct RoutedRequest {
    std::string_view path;    // as it came, without the query
    std::string_view prefix;  // the part that the service does not receive
    std::string_view fault;   // why the router answered 400
    const Target* target = nullptr;
    off_t body_bytes = 0;
};

// The path as it stands in the request line.
std::string_view raw_path(const ngx_http_request_t* r);

// Null until the router has seen the request.
RoutedRequest* routed_request(ngx_http_request_t* r, const RouteTable& table);

// Sends the request on to its service's location, or returns the status that refuses it.
ngx_int_t route_request(ngx_http_request_t* r, const RouteTable& table);

// Whether the body is still within the service's limit after these buffers.
bool count_body(RoutedRequest& routed, const ngx_chain_t* buffers);

// Hands the choice of a server to the service's own upstream, under the service's time-out.
ngx_int_t enter_upstream(ngx_http_request_t* r, const Service& service);

// What the certificate of the server being connected to must name.
std::string_view tls_name(const ngx_http_request_t* r, const Service& service);

}  // namespace headgate::gateway

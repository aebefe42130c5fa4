#pragma once

// A gRPC call has the HTTP status 200 whatever becomes of it. Inside the gateway it has the status
// that means the same, so that billing, health, metrics and the log need know nothing of gRPC.

#include "ngx_module/config/value.hpp"

namespace headgate::edge {

bool is_grpc_call(ngx_http_request_t* r);

// When a service's header has come. If that alone ends the call with a fault of the service, the
// reply gets a 5xx.
void read_grpc_failure(ngx_http_request_t* r);

// Turns an error into what a gRPC client expects. `problem` is the body of the gateway's own.
// Throws std::bad_alloc.
void write_grpc_status(ngx_http_request_t* r, const Value& problem);

}  // namespace headgate::edge

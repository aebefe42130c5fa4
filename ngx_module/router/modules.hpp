#pragma once

#include "ngx_module/nginx/boundary.hpp"

// What the control plane's config needs of nginx besides the limiter.
extern "C" {
extern ngx_module_t ngx_http_headgate_router_module;
extern ngx_module_t ngx_http_headgate_retire_module;
}

namespace headgate::gateway {

template <typename Config>
void* create_config(ngx_conf_t* cf) noexcept {
    return guarded<void*>(cf->log, nullptr, [&] { return make_in<Config>(cf->pool); });
}

inline ngx_module_t http_module(ngx_http_module_t& context, ngx_command_t* commands,
                                ngx_int_t (*init_process)(ngx_cycle_t*) = nullptr,
                                void (*exit_process)(ngx_cycle_t*) = nullptr) {
    return {NGX_MODULE_V1, &context, commands, NGX_HTTP_MODULE, nullptr, nullptr,
            init_process,  nullptr,  nullptr,  exit_process,    nullptr, NGX_MODULE_V1_PADDING};
}

}  // namespace headgate::gateway

#pragma once

#include <memory>
#include <optional>

#include "ngx_module/nginx/nginx.hpp"
#include "ngx_module/redis/resolver.hpp"
#include "shared/redis/client.hpp"
#include "shared/redis/host_names.hpp"
#include "shared/redis/names.hpp"
#include "shared/redis/options.hpp"
#include "shared/redis/tls.hpp"

namespace headgate {

struct RedisConfig {
    redis::Options options;
    RedisNames names;

    std::optional<redis::Tls> tls;
    redis::SearchRules search;
    NameServers name_servers;
};

// headgate_redis URL [NAME=VALUE]...
//
// The result lives as long as the configuration. Throws InvalidInput.
RedisConfig* read_redis_directive(ngx_conf_t* cf);

// Once the http block has been read. Throws std::bad_alloc.
void finish_redis_config(ngx_conf_t* cf, RedisConfig& config);

// For init_process; destroy the client in exit_process. It serves a worker that is shutting down
// as it does any other, and never keeps one alive.
std::unique_ptr<redis::Client> connect_redis(RedisConfig& config, ngx_cycle_t* cycle);

}  // namespace headgate

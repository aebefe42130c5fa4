#include "control_plane/daemon/private_redis.hpp"

#include <thread>

#include <hiredis/hiredis.h>

#include "control_plane/nginx/config_text.hpp"

namespace headgate {
namespace {

bool has_loaded(const Site& site) {
    const std::unique_ptr<redisContext, decltype(&redisFree)> link(
        redisConnectUnixWithTimeout(private_redis_socket(site).c_str(), {1, 0}), redisFree);
    const auto answered = [](void* answer) {
        const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(
            static_cast<redisReply*>(answer), freeReplyObject);
        return reply && !std::string_view(reply->str, reply->len).starts_with("LOADING");
    };
    return link && link->err == 0 && redisSetTimeout(link.get(), {1, 0}) == REDIS_OK &&
           answered(redisCommand(link.get(), "AUTH %s", site.redis.password.c_str())) &&
           answered(redisCommand(link.get(), "PING"));
}

}  // namespace

Path private_redis_socket(const Site& site) {
    return site.run / "redis.sock";
}

RedisAddress private_redis_address(const Site& site) {
    RedisAddress address;
    address.endpoints = {{private_redis_socket(site).string(), 0}};
    address.password = stored_secret(site.redis_password_file());
    return address;
}

Supervised::Program private_redis_program(const Site& site) {
    const Path data = site.state / "redis";
    std::filesystem::create_directories(data);
    std::filesystem::permissions(data, std::filesystem::perms::owner_all);
    const Path config = site.run / "redis.conf";
    // Redis reads quoted words as nginx does.
    replace_file(config, fmt::format("port 0\n"
                                     "unixsocket {}\n"
                                     "unixsocketperm 666\n"
                                     "requirepass {}\n"
                                     "appendonly yes\n"
                                     "save \"\"\n"
                                     "logfile redis.log\n"
                                     "loglevel warning\n",
                                     quoted_word(private_redis_socket(site).string()),
                                     quoted_word(site.redis.password)));
    return {"redis-server",
            {{find_program("redis-server"), config}, data},
            private_redis_socket(site),
            site.run / "redis.process"};
}

void await_private_redis(const Site& site, const Supervised& server) {
    // After a minute the gateway starts without it, as in any other outage.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!has_loaded(site) && std::chrono::steady_clock::now() < deadline) {
        if (!start_time_of(server.pid())) {
            throw std::runtime_error(
                fmt::format("the private redis-server ended at its start: see {}",
                            (site.state / "redis/redis.log").string()));
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}

}  // namespace headgate

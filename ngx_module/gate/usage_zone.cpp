#include "ngx_module/gate/usage_zone.hpp"

#include <unistd.h>

#include <algorithm>

#include "ngx_module/gate/shared_memory.hpp"

namespace headgate {

void UsageZone::declare(ngx_conf_t* cf, MainConfig& config) {
    constexpr std::size_t smallest = 1 << 20;
    constexpr std::size_t largest = 1 << 30;
    config.usage_zone = add_zone(cf, "headgate_usage:" + config.limiter.redis->prefix(),
                                 std::clamp(config.zone_size, smallest, largest), initialize);
}

UsageZone::UsageZone(const ngx_shm_zone_t& nginx_zone)
    : pool_(reinterpret_cast<ngx_slab_pool_t*>(nginx_zone.shm.addr)),
      ledger_({reinterpret_cast<std::byte*>(&duties() + 1), duties().ledger_size}) {}

ngx_int_t UsageZone::initialize(ngx_shm_zone_t* nginx_zone, void* /*earlier_data*/) noexcept {
    usage::Ledger::Seed seed;
    return set_up_zone(*nginx_zone, seed, [&](void* memory, std::size_t size) {
        new (memory) Duties{0, 0, 0, size - sizeof(Duties)};
        UsageZone(*nginx_zone).ledger().format(seed);
    });
}

}  // namespace headgate

#include "ngx_module/gate/shared_memory.hpp"

#include <unistd.h>

#include "shared/text/invalid_input.hpp"

namespace headgate {

void SharedMemory::declare(ngx_conf_t* cf, MainConfig& config) {
    static ngx_str_t name = to_ngx("headgate");
    config.zone = ngx_shared_memory_add(cf, &name, config.zone_size, &ngx_http_headgate_module);
    if (config.zone == nullptr) {
        throw InvalidInput("cannot add the shared zone \"headgate\"");
    }
    config.zone->init = initialize;
}

SharedMemory::SharedMemory(const ngx_shm_zone_t& nginx_zone)
    : pool_(reinterpret_cast<ngx_slab_pool_t*>(nginx_zone.shm.addr)),
      zone_({reinterpret_cast<std::byte*>(&preamble() + 1), preamble().zone_size}, *this) {}

ngx_int_t SharedMemory::initialize(ngx_shm_zone_t* nginx_zone, void* /*earlier_data*/) noexcept {
    auto* pool = reinterpret_cast<ngx_slab_pool_t*>(nginx_zone->shm.addr);
    if (pool->data != nullptr) {
        return NGX_OK;
    }
    const std::size_t size = pool->pfree * ngx_pagesize;
    void* memory = ngx_slab_alloc(pool, size);
    HashSecret secret;
    if (memory == nullptr || getentropy(secret.data(), secret.size()) != 0) {
        ngx_log_error(NGX_LOG_EMERG, nginx_zone->shm.log, ngx_errno,
                      "headgate: cannot set up the zone");
        return NGX_ERROR;
    }
    pool->data = new (memory) Preamble{{}, 0, size - sizeof(Preamble)};
    SharedMemory(*nginx_zone).zone().format(secret);
    return NGX_OK;
}

}  // namespace headgate

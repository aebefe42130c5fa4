#include "ngx_module/limiter/in_use.hpp"

namespace headgate {

Tokens in_use(const Fingerprint& bucket, const Zone::Access& zone) {
    Tokens count = 0;
    for (const WorkerId worker : zone.header.live_workers()) {
        if (const Entry* own = zone.find(in_use_key(bucket, worker))) {
            count += own->meter.debt;
        }
    }
    return count;
}

void vacate(const Fingerprint& bucket, WorkerId worker, Tokens count, const Zone::Access& zone) {
    if (Entry* own = zone.find(in_use_key(bucket, worker))) {
        own->meter.debt -= count;
        if (own->meter.debt <= 0) {
            zone.table.erase(*own);
        }
    }
}

}  // namespace headgate

// A spool file that is accepted is written back with the same batches.

#include <cstdlib>

#include "ngx_module/usage/usage_batch.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    std::vector<UsageBatch> batches;
    try {
        batches = parse_spool("headgate-usage 1\n" + std::string(data, data + size));
    } catch (const InvalidInput&) {
        return 0;
    }
    if (parse_spool(format_spool(batches)) != batches) {
        std::abort();
    }
    return 0;
}

// The rows of a spool file that is accepted can be summed, and their sums read again.

#include <cstdlib>

#include "ngx_module/usage/spool.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;

namespace {

std::vector<usage::ScriptCall> calls_in(const std::string& text) {
    try {
        return usage::parse_spool(text, RedisNames());
    } catch (const InvalidInput&) {
        return {};
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string body(data, data + size);
    calls_in("headgate-usage 1\n" + body);
    usage::Table table;
    for (const usage::ScriptCall& call : calls_in("headgate-usage 2\n" + body)) {
        table.add_all(call.arguments.front());
    }
    usage::Table again;
    again.add_all(table.packed());
    if (again.packed().size() != table.packed().size()) {
        std::abort();
    }
    return 0;
}

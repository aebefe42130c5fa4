// Whatever is read as a service or a plan is written so that it reads back the same.

#include <cstdint>
#include <cstdlib>

#include "shared/routing/upstream_config.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;
using namespace headgate::routing;

namespace {

void check(const std::string& file, auto parse) {
    std::vector<decltype(parse({}))> parsed;
    try {
        for (const Block& block : split_file(file)) {
            parsed.push_back(parse(block));
        }
    } catch (const InvalidInput&) {
        return;
    }
    for (const auto& each : parsed) {
        if (parse(split_file(format_file(format_block(each))).at(0)) != each) {
            std::abort();
        }
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string text(reinterpret_cast<const char*>(data), size);
    check(text, parse_service);
    check("service s timeout=1s max_body=1\n route /\n " + text + "\nend", parse_service);
    check("plan p\n limit " + text + "\nend", parse_plan);
    return 0;
}

// The input is patterns and then a path, one to a line. A path that is found has no dot segment,
// and is found again with a trailing slash. That line is also read as a Host header, whose name
// becomes a file's.

#include <cstdint>
#include <cstdlib>

#include "shared/routing/path.hpp"
#include "shared/routing/router.hpp"
#include "shared/text/invalid_input.hpp"

using namespace headgate;
using namespace headgate::routing;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    Router router;
    std::size_t added = 0;
    std::string path;
    for_each_piece({reinterpret_cast<const char*>(data), size}, "\n", [&](std::string_view line) {
        path = line;
        try {
            router.add(Pattern(line), {}, added);
            ++added;
        } catch (const InvalidInput&) {
            return;
        }
    });
    [[maybe_unused]] const bool as_sent = router.may_keep_slashes("GET", path, added % 3);
    const Match match = router.match("GET", path);
    if (match.outcome == Match::Outcome::found &&
        (match.target >= added || path.find("/../") != std::string::npos ||
         router.match("GET", path + '/') != match)) {
        std::abort();
    }
    if (const auto host = host_name_in(path);
        host && (host->starts_with('.') || host->find('/') != std::string_view::npos ||
                 (!host->starts_with('[') && parse_host_pattern(*host).size() != host->size()))) {
        std::abort();
    }
    return 0;
}

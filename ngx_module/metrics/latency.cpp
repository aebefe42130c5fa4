#include "ngx_module/metrics/latency.hpp"

#include <iterator>

#include <fmt/format.h>

namespace headgate {

std::string histogram_samples(std::string_view name, std::string_view label,
                              const LatencyCounts& counts, std::uint64_t sum_ms) {
    const auto seconds = [](auto millis) { return static_cast<double>(millis) / second_ms; };
    std::string text;
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < counts.size(); ++i) {
        count += counts[i];
        fmt::format_to(
            std::back_inserter(text), "{}_bucket{{{}{}le=\"{}\"}} {}\n", name, label,
            label.empty() ? "" : ",",
            i < latency_bounds.size() ? fmt::format("{}", seconds(latency_bounds[i])) : "+Inf",
            count);
    }
    return text + fmt::format("{0}_sum{1} {2}\n{0}_count{1} {3}\n", name,
                              label.empty() ? "" : fmt::format("{{{}}}", label), seconds(sum_ms),
                              count);
}

}  // namespace headgate

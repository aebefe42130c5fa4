// A reply's usage is read alike however its body is cut, and compressed or not.

#include <cstdlib>
#include <string>

#include "ngx_module/cost/inflater.hpp"

using namespace headgate;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view body(reinterpret_cast<const char*>(data), size);
    cost::UsageReader whole;
    whole.read(body);
    if (whole.tokens().value_or(0) < 0 || whole.tokens() > max_cost) {
        std::abort();
    }
    const auto check = [&](const cost::UsageReader& other) {
        if (other.tokens() != whole.tokens() || other.is_done() != whole.is_done()) {
            std::abort();
        }
    };

    for (const std::size_t step : {std::size_t{1}, 2 + (size % 61)}) {
        cost::UsageReader in_pieces;
        for (std::size_t place = 0; place < size; place += step) {
            in_pieces.read(body.substr(place, step));
        }
        check(in_pieces);
    }

    uLongf packed_size = compressBound(size);
    std::string packed(packed_size, '\0');
    compress2(reinterpret_cast<Bytef*>(packed.data()), &packed_size, data, size, Z_BEST_SPEED);
    cost::UsageReader inflated;
    cost::Inflater().read({packed.data(), packed_size}, inflated);
    check(inflated);

    cost::UsageReader of_damage;
    cost::Inflater().read(body, of_damage);
    return 0;
}

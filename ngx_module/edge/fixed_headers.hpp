#pragma once

#include <vector>

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::edge {

// Headers for every reply. Unlike those of `add_header` they are plain text, take the place of a
// service's own, and are not lost in a location that adds others.
class FixedHeaders {
public:
    // The texts outlive this.
    void add(std::string_view name, std::string_view value);

    // Throws std::bad_alloc.
    void apply_to(ngx_http_request_t* r) const;

private:
    struct Header {
        std::string_view name;
        std::string_view value;
        bool replaces;
    };

    std::vector<Header> headers_;
};

}  // namespace headgate::edge

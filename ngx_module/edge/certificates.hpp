#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ngx_module/nginx/nginx.hpp"

namespace headgate::edge {

// The certificates of one `server`, by the names that they carry. nginx itself would need a copy of
// the whole server for each.
class Certificates {
public:
    // At configuration time, while the master may read the key. Throws InvalidInput.
    void add(const std::string& certificate_file, const std::string& key_file);

    [[nodiscard]] bool empty() const { return by_name_.empty(); }

    // A caller that names none of them gets the context's own. This must outlive the context's use.
    void serve_in(SSL_CTX* context);

private:
    bool choose(SSL* connection) const;

    // Each context only holds a certificate with its chain and key. Names are in lower case.
    std::map<std::string, std::vector<std::shared_ptr<SSL_CTX>>> by_name_;
};

}  // namespace headgate::edge

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "control_plane/openapi/merge/merge.hpp"

namespace headgate::docs {

// The folder from which nginx serves the documentation. No reader's request reaches the daemon, so
// readers cannot slow down registrations, and the documentation outlasts the daemon.
//
// Failures throw std::system_error. One thread at a time.
class ServedFolder {
public:
    explicit ServedFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

    // `access` is the mode's name. Only what has changed is written.
    void publish(const openapi::Gateway& gateway, std::string_view access,
                 const openapi::Services& services, const openapi::Merged& merged);

    // After `publish`: what these hosts show in its place. `description` tells views apart.
    void publish_view(std::string_view description, const std::vector<std::string>& host_keys,
                      const openapi::Gateway& gateway, const openapi::Services& services,
                      const openapi::Merged& merged);

    // All that `publish_view` has not named since `publish`.
    void drop_other_views();

private:
    void put(const std::filesystem::path& path, std::string_view content);
    void put_documents(const std::filesystem::path& folder, const openapi::Gateway& gateway,
                       const openapi::Services& services, const openapi::Merged& merged);

    std::filesystem::path folder_;
    // Beside `folder_`, all of which any host may read. It has a folder for each view, and a link
    // to one for each host.
    std::filesystem::path by_host_ = folder_.string().append(routing::host_docs_suffix);
    std::set<std::string> in_use_;                 // of the names in `by_host_`
    std::map<std::string, std::uint64_t> hashes_;  // of the files written, by path
};

}  // namespace headgate::docs

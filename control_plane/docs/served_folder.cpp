#include "control_plane/docs/served_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include <xxhash.h>
#include <zlib.h>

#include "control_plane/docs/assets/assets.hpp"
#include "control_plane/system/files.hpp"

namespace headgate::docs {
namespace {

// These files are made again at every start, so they are not worth an fsync.
void write_file(const Path& path, std::string_view content, bool compressed, std::uint64_t hash) {
    const Path draft = path.parent_path() / ".draft";
    // "T" is zlib's word for no compression.
    gzFile file = gzopen(draft.c_str(), compressed ? "wbe4" : "wbeT");
    if (file == nullptr) {
        throw_system_error("create", draft);
    }
    const bool is_whole = gzfwrite(content.data(), 1, content.size(), file) == content.size();
    // nginx makes an ETag of a file's time and size. With the time taken from the content, equal
    // documents have equal tags on every node, and two changes in one second have different ones.
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {static_cast<time_t>(hash >> 34), 0}}};
    if (gzclose(file) != Z_OK || !is_whole || chmod(draft.c_str(), 0644) != 0 ||
        utimensat(AT_FDCWD, draft.c_str(), times.data(), 0) != 0) {
        throw_system_error("write", draft);
    }
    std::filesystem::rename(draft, path);
}

std::string service_index(const openapi::Gateway& gateway, const openapi::Services& services) {
    openapi::Json listed = openapi::Json::array();
    for (const auto& [name, service] : services) {
        if (service.description) {
            listed.push_back({{"name", name}, {"stale", service.is_failing}});
        }
    }
    return openapi::Json{{"title", gateway.title}, {"services", std::move(listed)}}.dump();
}

}  // namespace

void ServedFolder::put(const std::string& name, std::string_view content) {
    const std::uint64_t hash = XXH3_64bits(content.data(), content.size());
    const Path path = folder_ / name;
    if (const auto written = hashes_.find(name);
        written != hashes_.end() && written->second == hash && exists(path)) {
        return;
    }
    hashes_.erase(name);
    write_file(path.string() + ".gz", content, true, hash);
    write_file(path, content, false, hash);
    hashes_[name] = hash;
}

void ServedFolder::publish(const openapi::Gateway& gateway, std::string_view access,
                           const openapi::Services& services, const openapi::Merged& merged) {
    for (const Path& folder : {folder_, folder_ / "assets", folder_ / "services"}) {
        create_directories(folder);
        permissions(folder, std::filesystem::perms(0755));
    }
    for (const Asset& asset : assets()) {
        put("assets/" + std::string(asset.name), asset.content);
    }
    put("assets/access.json", openapi::Json{{"access", access},
                                            {"keyHeader", gateway.key_header},
                                            {"takesTokens", gateway.takes_tokens},
                                            {"selfService", gateway.self_service}}
                                  .dump());
    put("openapi.json", merged.json);
    for (const auto& [name, document] : merged.by_service) {
        put("services/" + name + ".json", document.json);
    }
    put("services.json", service_index(gateway, services));

    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "services")) {
        const Path name = entry.path().extension() == ".gz" ? entry.path().stem() : entry.path();
        if (!merged.by_service.contains(name.stem())) {
            remove(entry.path());
            hashes_.erase("services/" + name.filename().string());
        }
    }
}

}  // namespace headgate::docs

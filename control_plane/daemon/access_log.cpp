#include "control_plane/daemon/access_log.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "control_plane/nginx/control.hpp"

namespace headgate {
namespace {

std::optional<ino_t> inode_of(const Path& file) {
    struct stat status{};
    return stat(file.c_str(), &status) == 0 ? std::optional(status.st_ino) : std::nullopt;
}

}  // namespace

void prepare_access_log(const Site& site) {
    const Path log = site.access_log();
    if (site.sidecar) {
        return;
    }
    if (Descriptor(open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0640)).number() < 0) {
        throw_system_error("write", log);
    }
    // nginx's workers open it again by a second name, in the one folder that they can reach.
    link_over(log, site.nginx_folder() / log.filename());
}

void rotate_access_log(const Site& site) {
    namespace fs = std::filesystem;
    constexpr std::uintmax_t largest = 100 << 20;
    const Path log = site.access_log();
    std::error_code absent;
    if (fs::file_size(log, absent) > largest && !absent) {
        fs::rename(log, log.string() + ".1");
    } else if (site.sidecar || fs::equivalent(log, site.nginx_folder() / log.filename(), absent)) {
        return;
    }
    prepare_access_log(site);
    signal_master(site, SIGUSR1);
}

void MovedLogWatch::note(const Path& log) {
    log_ = log;
    inode_ = inode_of(log);
}

void MovedLogWatch::look() {
    // A sidecar may not see the file at all.
    moves_ += !log_.empty() && (!inode_ || inode_of(log_) != inode_) ? 1 : 0;
}

}  // namespace headgate

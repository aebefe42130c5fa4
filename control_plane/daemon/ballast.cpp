#include "control_plane/daemon/ballast.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "shared/text/disk_reserve.hpp"

namespace headgate {
namespace {

// A full ledger of the default size, packed, and a second of Redis's writes.
constexpr std::uintmax_t largest_ballast = 8 << 20;

Path ballast_in(const Path& state_folder) {
    return state_folder / "ballast";
}

}  // namespace

void keep_ballast(const Path& state_folder) {
    const Path file = ballast_in(state_folder);
    std::error_code unknown;
    const auto disk = std::filesystem::space(state_folder, unknown);
    const std::uintmax_t reserve = disk_reserve(disk.capacity);
    const std::uintmax_t size = std::min(reserve / 2, largest_ballast);
    if (unknown || disk.available < reserve + size) {
        return;
    }
    const Descriptor made(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (made.number() >= 0 && posix_fallocate(made.number(), 0, static_cast<off_t>(size)) != 0) {
        drop_ballast(state_folder);
    }
}

void drop_ballast(const Path& state_folder) {
    unlink(ballast_in(state_folder).c_str());
}

}  // namespace headgate

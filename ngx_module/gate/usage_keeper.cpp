#include "ngx_module/gate/usage_keeper.hpp"

#include <fstream>
#include <iterator>
#include <random>
#include <system_error>

#include <fmt/core.h>

#include "ngx_module/nginx/boundary.hpp"

namespace headgate {
namespace {

constexpr ngx_msec_t tick_interval = 200;
constexpr std::uint64_t ticks_per_flush = 5;
// How long a worker that is shutting down waits for Redis to take its usage.
constexpr std::uint64_t ticks_to_linger = 5;
// A worker from before the zone was resized cannot announce its file.
constexpr std::uint64_t ticks_per_search = 300;
constexpr std::string_view spool_suffix = ".usage";

std::string random_sender() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace

UsageKeeper::UsageKeeper(const MainConfig& config, redis::Client& redis,
                         std::atomic<std::uint32_t>& files_written, ngx_log_t* log,
                         std::function<void()> on_failure)
    : folder_(view(config.usage_spool->name)),
      file_prefix_(
          fmt::format("headgate-{}@{}@", config.limiter.redis->prefix(), config.spool_owner)),
      sender_(random_sender()),
      ledger_(redis, *config.limiter.redis, sender_,
              [log, on_failure = std::move(on_failure)](std::string_view cause) {
                  on_failure();
                  if (!cause.empty()) {
                      headgate::log(NGX_LOG_ERR, log,
                                    fmt::format("usage waits until Redis takes it: {}", cause));
                  }
              }),
      files_written_(files_written) {
    timer_.data = this;
    timer_.log = log;
    timer_.cancelable = 1;
    timer_.handler = [](ngx_event_t* event) {
        guarded(event->log, [&] { static_cast<UsageKeeper*>(event->data)->on_tick(); });
    };
    ngx_add_timer(&timer_, tick_interval);
}

UsageKeeper::~UsageKeeper() {
    cancel_event(timer_);
    guarded(timer_.log, [&] { write_file(); });
}

void UsageKeeper::on_tick() {
    ngx_add_timer(&timer_, tick_interval);
    const std::uint64_t tick = ticks_++;
    if (tick % ticks_per_flush == 0 || ngx_exiting != 0) {
        ledger_.flush();
    }
    ticks_exiting_ += ngx_exiting;
    timer_.cancelable = !ledger_.has_own_usage() || ticks_exiting_ > ticks_to_linger;

    const std::uint32_t written = files_written_.load();
    if (ngx_worker == 0 && ngx_exiting == 0 &&
        (std::exchange(files_seen_, written) != written || tick % ticks_per_search == 0)) {
        adopt_files();
    }
}

void UsageKeeper::adopt_files() {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder_, unreadable)) {
        const std::filesystem::path& path = entry.path();
        if (!path.filename().native().starts_with(file_prefix_) ||
            path.extension() != spool_suffix || !adopted_.insert(path).second) {
            continue;
        }
        std::ifstream file(path);
        if (!file && errno == ENOENT) {
            continue;  // the worker that this one replaces has just sent it
        }
        try {
            ledger_.adopt(parse_spool(std::string(std::istreambuf_iterator<char>(file), {})),
                          [this, path] {
                              ngx_delete_file(path.c_str());
                              adopted_.erase(path);
                          });
        } catch (const std::runtime_error& error) {
            log(NGX_LOG_ERR, timer_.log,
                fmt::format("cannot read the usage in {}: {}", path.native(), error.what()));
        }
    }
}

// Only an exiting worker comes here, so the wait for the disk holds up no request.
void UsageKeeper::write_file() {
    const auto batches = ledger_.take_own_usage();
    if (batches.empty()) {
        return;
    }
    const std::string text = format_spool(batches);
    const auto draft = folder_ / (file_prefix_ + sender_);
    const auto path = draft.native() + std::string(spool_suffix);
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    const bool written = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) &&
                         fsync(file) == 0 && close(file) == 0 &&
                         rename(draft.c_str(), path.c_str()) == 0;
    if (!written) {
        throw std::system_error(errno, std::generic_category(),
                                "usage is lost: cannot write " + path);
    }
    ++files_written_;
}

}  // namespace headgate

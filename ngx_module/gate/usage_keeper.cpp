#include "ngx_module/gate/usage_keeper.hpp"

#include <csignal>
#include <fstream>
#include <iterator>
#include <limits>
#include <system_error>

#include <fmt/core.h>

#include "ngx_module/metrics/metrics.hpp"
#include "ngx_module/nginx/boundary.hpp"
#include "ngx_module/usage/spool.hpp"

namespace headgate {
namespace {

constexpr ngx_msec_t tick_interval = 200;
constexpr Millis send_interval = 2 * second_ms;
// How long a worker that is shutting down waits for Redis to take its usage.
constexpr std::uint64_t ticks_to_linger = 5;
// A worker of an earlier nginx, or of a former zone, cannot announce its file.
constexpr std::uint64_t ticks_per_search = 25;
constexpr std::string_view spool_suffix = ".usage";

// A control plane folds before this is reached. Where there is none, it bounds the inbox.
constexpr usage::Folder::Threshold neglected_inbox{6 << 20, std::numeric_limits<Millis>::max(),
                                                   30 * second_ms};

void write_durably(const std::string& path, std::string_view text) {
    const std::string draft = fmt::format("{}.{}", path, ngx_pid);
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    const bool written = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) &&
                         fsync(file) == 0 && close(file) == 0 &&
                         rename(draft.c_str(), path.c_str()) == 0;
    if (!written) {
        throw std::system_error(errno, std::generic_category(),
                                "usage is lost: cannot write " + path);
    }
}

}  // namespace

UsageKeeper::UsageKeeper(const MainConfig& config, const ngx_shm_zone_t& zone, redis::Client& redis,
                         ngx_log_t* log, std::function<void()> on_failure)
    : zone_(zone),
      redis_(redis),
      names_(*config.limiter.redis),
      on_failure_(std::move(on_failure)),
      folder_(redis, names_, neglected_inbox,
              [log](std::string_view cause) {
                  headgate::log(NGX_LOG_ERR, log, fmt::format("cannot fold usage: {}", cause));
              }),
      spool_(view(config.usage_spool->name)),
      file_prefix_(fmt::format("headgate-{}@{}@", names_.prefix(), config.spool_owner)),
      sends_files_(&zone == config.usage_zone) {
    zone_.duties().heir = ngx_pid;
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
    ngx_pid_t heir = ngx_pid;
    if (zone_.duties().heir.compare_exchange_strong(heir, 0) || heir == 0 || kill(heir, 0) != 0) {
        guarded(timer_.log, [&] { write_file(); });
    }
}

bool UsageKeeper::has_open_row(const usage::RowName& row) {
    const std::lock_guard lock(zone_);
    return zone_.ledger().has_open_row(row);
}

std::string UsageKeeper::exposition() {
    return exposition_of("gateway_usage_ledger_bytes", "gauge",
                         "What usage that Redis has not yet taken occupies of the ledger.",
                         zone_.ledger().used()) +
           exposition_of("gateway_usage_ledger_capacity_bytes", "gauge", "What the ledger holds.",
                         zone_.ledger().capacity());
}

void UsageKeeper::on_tick() {
    ngx_add_timer(&timer_, tick_interval);
    ticks_exiting_ += ngx_exiting;
    const bool has_own_usage = zone_.ledger().acknowledged() < own_usage_ends_;
    timer_.cancelable = !has_own_usage || ticks_exiting_ > ticks_to_linger;
    if (ngx_exiting != 0) {
        if (has_own_usage) {
            send_ledger();
        }
        return;
    }
    zone_.duties().heir = ngx_pid;
    if (zone_.ledger().used() > 0 && take_turn()) {
        send_ledger();
    }
    const std::uint32_t written = zone_.duties().files_written;
    if (sends_files_ && ngx_worker == 0 &&
        (ticks_++ % ticks_per_search == 0 || std::exchange(files_seen_, written) != written)) {
        adopt_files();
    }
    send_spooled();
}

bool UsageKeeper::take_turn() {
    const auto now = static_cast<Millis>(ngx_current_msec);
    Millis due = zone_.duties().next_send;
    return link_ == Link::idle && now >= due &&
           zone_.duties().next_send.compare_exchange_strong(due, now + send_interval);
}

// Nothing is sealed while a batch waits. So in an outage usage adds up in its open rows, and the
// ledger does not fill with time.
void UsageKeeper::send_ledger() {
    if (link_ != Link::idle) {
        return;
    }
    std::unique_lock lock(zone_);
    usage::Ledger& ledger = zone_.ledger();
    if (!ledger.has_sealed_rows()) {
        ledger.seal();
    }
    auto batch = ledger.batch_at(ledger.acknowledged());
    lock.unlock();
    if (!batch) {
        return;
    }
    const std::uint64_t number = batch->number;
    send(usage::append_call(names_, std::move(*batch)), [this, number] {
        std::unique_lock locked(zone_);
        zone_.ledger().acknowledge(number);
        const bool more = zone_.ledger().has_sealed_rows();
        locked.unlock();
        if (more) {
            send_ledger();
        }
    });
}

void UsageKeeper::send_spooled() {
    if (link_ != Link::idle || spooled_.empty()) {
        return;
    }
    send(spooled_.front().call, [this] {
        if (const auto& file = spooled_.front().completes; !file.empty()) {
            ngx_delete_file(file.c_str());
            adopted_.erase(file);
        }
        spooled_.pop_front();
        send_spooled();
    });
}

void UsageKeeper::send(usage::ScriptCall call, std::function<void()> on_stored) {
    link_ = Link::sending;
    redis_.run(
        call.script, std::move(call.keys), std::move(call.arguments),
        [this, on_stored = std::move(on_stored)](const redis::Reply& reply) {
            link_ = Link::idle;
            if (!reply.ok()) {
                on_failure_();
                if (!std::exchange(failure_logged_, true)) {
                    log(NGX_LOG_ERR, timer_.log, "usage waits until Redis takes it: " + reply.text);
                }
                return;
            }
            failure_logged_ = false;
            on_stored();
            if (std::cmp_greater_equal(reply.integer, neglected_inbox.bytes) && ngx_exiting == 0) {
                folder_.fold_if_due();
            }
        });
}

void UsageKeeper::adopt_files() {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(spool_, unreadable)) {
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
            const std::string text(std::istreambuf_iterator<char>(file), {});
            auto calls = usage::parse_spool(text, names_);
            for (usage::ScriptCall& call : calls) {
                const bool is_last = &call == &calls.back();
                spooled_.push_back({std::move(call), is_last ? path : ""});
            }
        } catch (const std::runtime_error& error) {
            log(NGX_LOG_ERR, timer_.log,
                fmt::format("cannot read the usage in {}: {}", path.native(), error.what()));
        }
    }
}

// Only an exiting worker comes here, so the wait for the disk holds up no request. The batches also
// stay in the ledger: whoever sends them, from there or from any file, sends them in order.
void UsageKeeper::write_file() {
    std::vector<usage::Batch> batches;
    {
        const std::lock_guard lock(zone_);
        usage::Ledger& ledger = zone_.ledger();
        ledger.seal();
        for (auto position = ledger.acknowledged(); auto batch = ledger.batch_at(position);) {
            position = batches.emplace_back(std::move(*batch)).number;
        }
    }
    if (batches.empty()) {
        return;
    }
    const auto path = spool_ / fmt::format("{}{}-{}{}", file_prefix_, batches.back().sender,
                                           batches.back().number, spool_suffix);
    if (std::error_code unknown; !std::filesystem::exists(path, unknown)) {
        write_durably(path, usage::format_spool(batches));
        ++zone_.duties().files_written;
    }
}

}  // namespace headgate

#include "ngx_module/balancer/open_requests.hpp"

#include <algorithm>
#include <new>
#include <span>

namespace headgate::balancer {

void OpenRequests::join(std::size_t row, int pid) {
    new (&rows_.at(row)) Row{};
    owners_.at(row) = pid;
    for (std::size_t used = rows_used_;
         used <= row && !rows_used_.compare_exchange_weak(used, row + 1);) {
    }
}

void OpenRequests::drop_dead(const std::function<bool(int)>& is_alive) {
    for (std::atomic<int>& owner : std::span(owners_).first(rows_used_)) {
        if (int pid = owner; pid != 0 && !is_alive(pid)) {
            owner.compare_exchange_strong(pid, 0);
        }
    }
}

void OpenRequests::publish(std::size_t row, std::uint64_t service, std::uint64_t count) {
    std::atomic<std::uint64_t>* chosen = nullptr;
    for (auto& cell : std::span(rows_[row]).subspan(service % cells, window)) {
        const std::uint64_t value = cell.load(std::memory_order_relaxed);
        if ((value ^ service) <= count_mask) {
            chosen = &cell;
            break;
        }
        chosen = chosen == nullptr && (value & count_mask) == 0 ? &cell : chosen;
    }
    if (chosen != nullptr) {
        *chosen = (service & ~count_mask) | std::min(count, count_mask);
    }
}

std::uint64_t OpenRequests::of_others(std::size_t row, std::uint64_t service) const {
    std::uint64_t total = 0;
    for (std::size_t other = 0; other < rows_used_; ++other) {
        if (other == row || owners_[other] == 0) {
            continue;
        }
        for (const std::uint64_t value : std::span(rows_[other]).subspan(service % cells, window)) {
            total += (value ^ service) <= count_mask ? value & count_mask : 0;
        }
    }
    return total;
}

}  // namespace headgate::balancer

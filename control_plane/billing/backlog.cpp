#include "control_plane/billing/backlog.hpp"

#include <nlohmann/json.hpp>

#include "control_plane/text/calendar.hpp"
#include "shared/callers/records.hpp"

namespace headgate::billing {

void Backlog::note(const std::string& consumer, Books books) {
    if (books.events.empty()) {
        open_.erase(consumer);
        return;
    }
    books.booked.clear();  // most of their size, and of no use here
    open_[consumer] = std::move(books);
    line_up(consumer);
}

void Backlog::line_up(const std::string& consumer) {
    if (in_line_.insert(consumer).second) {
        line_.push_back(consumer);
    }
}

void Backlog::line_up_all() {
    for (const auto& [consumer, books] : open_) {
        line_up(consumer);
    }
}

std::vector<std::string> Backlog::take_due(std::size_t most, Millis now, Millis forgiven) {
    std::vector<std::string> due;
    std::set<std::string_view> customers;
    for (std::size_t left = line_.size(), put_back = 0;
         left > 0 && due.size() < most && put_back < most; --left) {
        std::string consumer = std::move(line_.front());
        line_.pop_front();
        in_line_.erase(consumer);
        const auto books = open_.find(consumer);
        const Event* event =
            books == open_.end() ? nullptr : books->second.next_event(now, forgiven);
        if (event != nullptr && customers.insert(event->customer).second) {
            due.push_back(std::move(consumer));
        } else if (event != nullptr) {
            line_up(consumer);
            ++put_back;
        }
    }
    return due;
}

Json Backlog::status() const {
    constexpr std::size_t most_listed = 100;
    Units pending_units = 0;
    Units refused_units = 0;
    std::optional<Millis> pending_since;
    Json refused = Json::array();
    for (const auto& [consumer, books] : open_) {
        for (const Event& event : books.events) {
            if (event.refusal.empty()) {
                pending_units += std::abs(event.units);
                pending_since = std::min(pending_since.value_or(event.booked_at), event.booked_at);
                continue;
            }
            refused_units += std::abs(event.units);
            if (refused.size() < most_listed) {
                refused.push_back({{"consumer", consumer},
                                   {"billingId", event.customer},
                                   {"date", utc_date(event.day * day_ms)},
                                   {"units", event.units},
                                   {"identifier", event.id},
                                   {"cause", event.refusal}});
            }
        }
    }
    return {{"pendingUnits", pending_units},
            {"pendingSince", pending_since ? Json(format_time(*pending_since)) : Json()},
            {"refusedUnits", refused_units},
            {"refused", std::move(refused)}};
}

}  // namespace headgate::billing

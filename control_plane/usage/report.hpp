#pragma once

#include "control_plane/usage/stored_usage.hpp"

namespace headgate::usage {

struct Query {
    Selection selection;

    // What the rows are not split by is summed.
    bool by_day = true;
    bool by_consumer = true;
    bool by_service = true;
};

// A part that the report is not split by is empty.
struct ReportRow {
    std::string_view date;
    std::string_view consumer;
    std::string_view service;
    Counts counts;
};

// Reads a month at a time, and holds that month packed. Throws Declined.
class Report {
public:
    // Finds the months to read. So if Redis is away, this fails before there is any row.
    Report(Store store, Query query);

    [[nodiscard]] const Query& query() const { return query_; }

    // In the order of date, consumer and service.
    void for_each_row(const std::function<void(const ReportRow&)>& visit,
                      const Checkpoint& checkpoint);

private:
    Table read_month(DayRange days, const Checkpoint& checkpoint);

    Store store_;
    Query query_;
    std::set<Day> format1_days_;
    Inbox inbox_;
    std::set<Day> months_;
};

}  // namespace headgate::usage

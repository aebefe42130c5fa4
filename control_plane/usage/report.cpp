#include "control_plane/usage/report.hpp"

#include <algorithm>
#include <map>

#include "control_plane/usage/format1.hpp"
#include "shared/callers/records.hpp"

namespace headgate::usage {
namespace {

using Group = std::pair<std::string_view, std::string_view>;  // a consumer and a service

Group group_of(const Labels& labels, const Query& query) {
    return {query.by_consumer ? labels.consumer : "", query.by_service ? labels.service : ""};
}

void visit_days(const Table& table, DayRange days, const Query& query,
                const std::function<void(const ReportRow&)>& visit) {
    std::vector<std::pair<Group, DayCursor>> cursors;
    table.for_each([&](const Series& series) {
        cursors.emplace_back(group_of(series.labels, query), DayCursor(series.days));
    });
    std::ranges::sort(cursors, {}, &std::pair<Group, DayCursor>::first);
    for (Day day = days.first; day <= days.last; ++day) {
        const std::string date = utc_date(day * day_ms);
        for (auto next = cursors.begin(); next != cursors.end();) {
            const Group group = next->first;
            Counts sum;
            for (; next != cursors.end() && next->first == group; ++next) {
                if (DayCursor& cursor = next->second; !cursor.done() && cursor.day() == day) {
                    sum += cursor.counts();
                    cursor.advance();
                }
            }
            if (sum != Counts{}) {
                visit({date, group.first, group.second, sum});
            }
        }
    }
}

}  // namespace

Report::Report(Store store, Query query)
    : store_(std::move(store)),
      query_(std::move(query)),
      format1_days_(format1_days(store_, query_.selection.days)),
      inbox_(read_inbox(store_)),
      months_(months_with_usage(store_, inbox_, query_.selection)) {
    for (const Day day : format1_days_) {
        months_.insert(month_around(day).first);
    }
}

Table Report::read_month(DayRange days, const Checkpoint& checkpoint) {
    Selection selection = query_.selection;
    selection.days = days;
    Table table;
    for (const Day day : format1_days_) {
        if (days.holds(day)) {
            add_format1_day(store_, day, selection, table, checkpoint);
        }
    }
    // The migration may have moved some of these days since the inbox was read.
    if (const auto day = format1_days_.lower_bound(days.first);
        day != format1_days_.end() && days.holds(*day)) {
        inbox_ = read_inbox(store_);
    }
    add_totals(store_, inbox_, selection, table, checkpoint);
    return table;
}

void Report::for_each_row(const std::function<void(const ReportRow&)>& visit,
                          const Checkpoint& checkpoint) {
    const DayRange wanted = query_.selection.days;
    std::map<std::pair<std::string, std::string>, Counts> sums;
    for (const Day month : months_) {
        const DayRange days{std::max(month, wanted.first),
                            std::min(month_around(month).last, wanted.last)};
        const Table table = read_month(days, checkpoint);
        if (query_.by_day) {
            visit_days(table, days, query_, visit);
            continue;
        }
        table.for_each([&](const Series& series) {
            sums[decltype(sums)::key_type(group_of(series.labels, query_))] += total_of(series);
        });
    }
    for (const auto& [group, sum] : sums) {
        if (sum != Counts{}) {
            visit({"", group.first, group.second, sum});
        }
    }
}

}  // namespace headgate::usage

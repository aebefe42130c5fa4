#include "control_plane/usage/usage.hpp"

#include <unordered_map>

#include <nlohmann/json.hpp>

#include "control_plane/input/field.hpp"
#include "control_plane/text/csv.hpp"
#include "shared/callers/records.hpp"

namespace headgate {
namespace {

constexpr std::size_t most_usage_rows = 1'000'000;

std::vector<std::string> dates_with_usage(Store& store, const UsageQuery& query) {
    std::vector<Store::Call> calls;
    for (Millis day = query.from; day <= query.to; day += day_ms) {
        const std::string record = usage_record(store.names(), utc_date(day));
        calls.push_back({record, {"EXISTS", record}});
    }
    std::vector<std::string> dates;
    Millis day = query.from;
    for (const redis::Reply& exists : store.run_all(std::move(calls))) {
        if (exists.integer != 0) {
            dates.push_back(utc_date(day));
        }
        day += day_ms;
    }
    return dates;
}

// For Redis's MATCH: this very name, or any if it is empty.
std::string name_glob(std::string_view name) {
    std::string glob = name.empty() ? "*" : "";
    for (const char c : name) {
        glob.append({'\\', c});
    }
    return glob;
}

// A scan may give a field twice, so a day is gathered before it is summed.
std::unordered_map<std::string, Usage> scan_day(Store& store, const std::string& date,
                                                const UsageQuery& query) {
    const std::string record = usage_record(store.names(), date);
    const std::string glob =
        fmt::format("?\t{}\t{}", name_glob(query.consumer), name_glob(query.service));
    std::unordered_map<std::string, Usage> rows;  // by "CONSUMER\tSERVICE"
    for (std::string cursor; cursor != "0";) {
        const redis::Reply page = store.run(
            {record,
             {"HSCAN", record, cursor.empty() ? "0" : cursor, "MATCH", glob, "COUNT", "2000"}});
        cursor = page.elements.at(0).text;
        const auto& fields = page.elements.at(1).elements;
        for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
            Usage& usage = rows[fields[i].text.substr(2)];
            (fields[i].text.front() == 'r' ? usage.requests : usage.units) =
                whole_number(fields[i + 1].text).value_or(0);
        }
    }
    return rows;
}

struct UsageColumn {
    const char* name;
    std::string UsageGroup::* text;
};

std::vector<UsageColumn> columns_of(const UsageQuery& query) {
    std::vector<UsageColumn> columns;
    if (query.by_day) {
        columns.push_back({"date", &UsageGroup::date});
    }
    if (query.by_consumer) {
        columns.push_back({"consumer", &UsageGroup::consumer});
    }
    if (query.by_service) {
        columns.push_back({"service", &UsageGroup::service});
    }
    return columns;
}

// Redis writes a large score with an exponent.
std::int64_t score_of(const redis::Reply& reply) {
    return static_cast<std::int64_t>(std::strtod(reply.text.c_str(), nullptr));
}

}  // namespace

UsageReport read_usage(Store& store, const UsageQuery& query) {
    UsageReport report;
    for (const std::string& date : dates_with_usage(store, query)) {
        for (const auto& [row, usage] : scan_day(store, date, query)) {
            const std::size_t tab = row.find('\t');
            Usage& sum =
                report[{query.by_day ? date : "", query.by_consumer ? row.substr(0, tab) : "",
                        query.by_service ? row.substr(tab + 1) : ""}];
            sum.requests += usage.requests;
            sum.units += usage.units;
        }
        if (report.size() > most_usage_rows) {
            throw Declined(Declined::Why::too_large,
                           "the report has over a million rows: ask for fewer days, or sum them");
        }
    }
    return report;
}

std::string usage_json(const UsageQuery& query, const UsageReport& report) {
    const auto columns = columns_of(query);
    std::string text;
    for (const auto& [group, usage] : report) {
        text += text.empty() ? "{" : ",\n{";
        for (const UsageColumn& column : columns) {
            text += fmt::format("\"{}\":{},", column.name, json_text(group.*column.text));
        }
        text += fmt::format(R"("requests":{},"units":{}}})", usage.requests, usage.units);
    }
    return '[' + text + "]\n";
}

std::string usage_csv(const UsageQuery& query, const UsageReport& report) {
    const auto columns = columns_of(query);
    std::string text;
    for (const UsageColumn& column : columns) {
        text.append(column.name) += ',';
    }
    text += "requests,units\r\n";
    for (const auto& [group, usage] : report) {
        for (const UsageColumn& column : columns) {
            text += csv_cell(group.*column.text) + ',';
        }
        text += fmt::format("{},{}\r\n", usage.requests, usage.units);
    }
    return text;
}

std::vector<BusyConsumer> busiest_consumers(Store& store, Millis now, std::size_t most) {
    const UsageRankings rankings = usage_rankings(store.names(), utc_date(now));
    const redis::Reply top =
        store.run({rankings.units,
                   {"ZREVRANGE", rankings.units, "0", std::to_string(most - 1), "WITHSCORES"}});
    std::vector<BusyConsumer> busiest;
    std::vector<Store::Call> calls;
    for (std::size_t i = 0; i + 1 < top.elements.size(); i += 2) {
        const std::string& name = top.elements[i].text;
        busiest.push_back({name, {0, score_of(top.elements[i + 1])}});
        calls.push_back({rankings.requests, {"ZSCORE", rankings.requests, name}});
    }
    const auto requests = store.run_all(std::move(calls));
    for (std::size_t i = 0; i < busiest.size(); ++i) {
        busiest[i].usage.requests = score_of(requests[i]);
    }
    return busiest;
}

}  // namespace headgate

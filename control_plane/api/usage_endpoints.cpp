#include <nlohmann/json.hpp>

#include "control_plane/api/store_jobs.hpp"
#include "control_plane/consumers/api_key.hpp"
#include "control_plane/text/calendar.hpp"
#include "control_plane/usage/usage.hpp"
#include "shared/callers/records.hpp"
#include "shared/routing/path.hpp"

namespace headgate {
namespace {

Millis start_of_month(Millis wall) {
    return parse_date(utc_date(wall).replace(8, 2, "01"));
}

void read_splits(const Field& field, UsageQuery& query) {
    query.by_day = query.by_consumer = query.by_service = false;
    const std::string names = field.text();
    routing::for_each_piece(names, ",", [&](std::string_view name) {
        if (name != "day" && name != "consumer" && name != "service") {
            field.fail("takes day, consumer and service, with commas between them");
        }
        query.by_day |= name == "day";
        query.by_consumer |= name == "consumer";
        query.by_service |= name == "service";
    });
}

UsageQuery read_usage_query(const Field& given, Millis now) {
    // With tomorrow, which a node whose clock is ahead may have begun.
    const Millis last_day = now - (now % day_ms) + day_ms;
    UsageQuery query;
    query.to = given["to"] ? given["to"].parsed(parse_date) : last_day;
    query.from =
        given["from"] ? given["from"].parsed(parse_date) : start_of_month(std::min(query.to, now));
    if (given["to"] && query.from > query.to) {
        given["from"].fail("is later than \"to\"");
    }
    query.to = std::min(query.to, last_day);
    if (given["consumer"]) {
        query.consumer = given["consumer"].parsed(parse_consumer_name);
    }
    query.service = given["service"].optional_text().value_or("");
    if (given["by"]) {
        read_splits(given["by"], query);
    }
    return query;
}

bool wants_csv(const Field& format, const Request& request) {
    if (!format) {
        return request.header("accept").starts_with("text/csv");
    }
    if (format.text() != "csv" && format.text() != "json") {
        format.fail(R"(must be "json" or "csv")");
    }
    return format.text() == "csv";
}

Response get_usage(Job& job) {
    const Json json = job.query();
    const Field given(json, Field::Typing::text);
    const UsageQuery query = read_usage_query(given, job.now);
    const bool as_csv = wants_csv(given["format"], job.request);
    const UsageReport report = read_usage(job.store, query);
    return as_csv ? Response{200, "text/csv; charset=utf-8", usage_csv(query, report)}
                  : Response{200, "application/json", usage_json(query, report)};
}

}  // namespace

void add_usage_endpoints(AdminApi& api, const Node& node) {
    add_job(api, node, "GET", "/internal/usage", get_usage,
            {"from", "to", "consumer", "service", "by", "format"});
}

}  // namespace headgate

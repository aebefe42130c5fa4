#include "control_plane/api/store_jobs.hpp"

#include <nlohmann/json.hpp>

#include "control_plane/text/calendar.hpp"

namespace headgate {
namespace {

int status_of(Declined::Why why) {
    switch (why) {
        case Declined::Why::not_found: return 404;
        case Declined::Why::conflict: return 409;
        default: return 503;
    }
}

Response answer_to(Job& job, const Work& work) {
    try {
        return work(job);
    } catch (const Declined& error) {
        return problem(status_of(error.why()), error.what());
    } catch (const std::exception&) {
        return problem_for_exception(job.request);
    }
}

}  // namespace

Json Job::query() const {
    return request.query;
}

std::size_t read_page_size(const Field& limit) {
    constexpr std::int64_t usual = 100;
    constexpr std::int64_t largest = 1000;
    return static_cast<std::size_t>(limit ? limit.number(1, largest) : usual);
}

void add_job(AdminApi& api, const Node& node, std::string method, std::string_view path, Work work,
             std::vector<std::string> parameters) {
    const auto start = [&node, work = std::move(work)](const Request& request,
                                                       const Respond& respond) {
        Job job{request, Store(node.loop, node.redis, RedisNames(node.settings->redis.prefix)),
                node.settings, node.registry.snapshot().records, wall_clock()};
        node.loop.in_background(
            [work, job = std::move(job)]() mutable { return answer_to(job, work); },
            [respond](std::future<Response> result) {
                Response response = result.get();
                response.headers["Cache-Control"] = "no-store";
                respond(std::move(response));
            });
    };
    api.add(std::move(method), path, Access::admin, start, std::move(parameters));
}

}  // namespace headgate

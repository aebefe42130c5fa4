// How a worker leaves after a reload: `headgate_retire GRACE GENERATIONS`.
//
// Told to quit, nginx closes its idle connections at once, under clients that are about to send on
// them. So the worker first lingers: it accepts nothing, keeps those connections, and answers each
// one's next request with "Connection: close". Only then does nginx learn of the order. Requests
// and WebSockets that are still open get GRACE, or less once GENERATIONS later sets of workers are
// waiting likewise.

#include <algorithm>

#include "ngx_module/router/modules.hpp"
#include "ngx_module/router/worker_roll.hpp"
#include "shared/text/units.hpp"

namespace headgate::gateway {
namespace {

// Longer than a busy client pauses, and short enough that old routes are gone within a second.
constexpr ngx_msec_t linger_ms = 500;
// For a first request. Browsers open connections ahead of need, and may never use them.
constexpr ngx_msec_t first_request_ms = 2000;
constexpr ngx_msec_t lingering_tick_ms = 20;
constexpr ngx_msec_t draining_tick_ms = 200;

struct RetireConfig {
    ngx_msec_t grace = 0;
    std::size_t max_generations = 0;
    WorkerRoll* roll = nullptr;  // null without the directive
    WorkerRoll::Generation generation = 0;
};

// Of this worker process.
struct Retirement {
    const RetireConfig* config = nullptr;
    bool begun = false;
    ngx_msec_t began_at = 0;
    ngx_event_t timer{};
    decltype(ngx_event_actions.process_events) process_events = nullptr;
} retirement;

ngx_http_output_header_filter_pt next_header_filter;

std::span<ngx_connection_t> all_connections() {
    return {ngx_cycle->connections, ngx_cycle->connection_n};
}

bool is_client(const ngx_connection_t& connection) {
    return connection.fd != -1 && connection.listening != nullptr;
}

bool is_unused_client(const ngx_connection_t& connection) {
    return is_client(connection) && connection.reusable && connection.requests == 0;
}

// As `worker_shutdown_timeout` does, which an included file cannot set.
void close_connections(bool (*chosen)(const ngx_connection_t&)) {
    for (ngx_connection_t& connection : all_connections()) {
        if (chosen(connection)) {
            connection.close = 1;
            connection.error = 1;
            connection.read->handler(connection.read);
        }
    }
}

void on_retirement_tick(ngx_event_t* timer) noexcept {
    guarded(timer->log, [&] {
        const RetireConfig& config = *retirement.config;
        const ngx_msec_t elapsed = ngx_current_msec - retirement.began_at;
        if (ngx_exiting == 0) {
            if (elapsed >= linger_ms || std::ranges::none_of(all_connections(), is_client)) {
                ngx_quit = 1;
            }
        } else if (elapsed >= config.grace ||
                   config.roll->retired_after(config.generation) >= config.max_generations) {
            close_connections(is_client);
        } else if (elapsed >= first_request_ms) {
            close_connections(is_unused_client);
        }
    });
    ngx_add_timer(timer, ngx_exiting == 0 ? lingering_tick_ms : draining_tick_ms);
}

// The order to quit arrives among the events, and nginx acts on it right after them.
ngx_int_t process_events_and_linger(ngx_cycle_t* cycle, ngx_msec_t wait,
                                    ngx_uint_t flags) noexcept {
    const ngx_int_t result = retirement.process_events(cycle, wait, flags);
    if (ngx_quit != 0 && !retirement.begun) {
        ngx_quit = 0;
        retirement.begun = true;
        retirement.began_at = ngx_current_msec;
        ngx_event_process_posted(cycle, &ngx_posted_accept_events);
        ngx_close_listening_sockets(cycle);
        guarded(cycle->log, [] { retirement.config->roll->stop_accepting(); });
        ngx_add_timer(&retirement.timer, 1);
    }
    // A fast stop after a graceful one: nginx 1.22 would report each open connection as a leak.
    if (ngx_terminate != 0) {
        ngx_exiting = 0;
    }
    return result;
}

ngx_int_t on_response_header(ngx_http_request_t* r) noexcept {
    if (retirement.begun) {
        r->keepalive = 0;
    }
    return next_header_filter(r);
}

ngx_int_t start_retirement_watch(ngx_cycle_t* cycle) noexcept {
    const auto* config = static_cast<RetireConfig*>(
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_headgate_retire_module));
    if (config == nullptr || config->roll == nullptr || ngx_process != NGX_PROCESS_WORKER) {
        return NGX_OK;
    }
    retirement.config = config;
    retirement.timer.handler = on_retirement_tick;
    retirement.timer.log = cycle->log;
    retirement.timer.cancelable = 1;
    retirement.timer.data = cycle->connections;  // debug logging takes this for a connection
    retirement.process_events =
        std::exchange(ngx_event_actions.process_events, process_events_and_linger);
    next_header_filter = std::exchange(ngx_http_top_header_filter, on_response_header);
    guarded(cycle->log, [&] { config->roll->join(config->generation); });
    return NGX_OK;
}

void end_retirement_watch(ngx_cycle_t* cycle) noexcept {
    if (retirement.config != nullptr) {
        guarded(cycle->log, [] { retirement.config->roll->leave(); });
    }
}

ngx_int_t open_roll(ngx_shm_zone_t* zone, void* /*previous*/) noexcept {
    auto* pool = reinterpret_cast<ngx_slab_pool_t*>(zone->shm.addr);
    if (pool->data == nullptr) {
        void* memory = ngx_slab_alloc(pool, sizeof(WorkerRoll));
        if (memory == nullptr) {
            return NGX_ERROR;
        }
        pool->data = new (memory) WorkerRoll;
    }
    auto* config = static_cast<RetireConfig*>(zone->data);
    config->roll = static_cast<WorkerRoll*>(pool->data);
    config->generation = config->roll->next_generation();
    return NGX_OK;
}

// $headgate_takeover: "done" once every new connection reaches this configuration.
ngx_int_t get_takeover(ngx_http_request_t* /*r*/, ngx_http_variable_value_t* value,
                       uintptr_t /*data*/) noexcept {
    static const ngx_http_variable_value_t done = ngx_http_variable("done");
    const RetireConfig* config = retirement.config;
    const bool pending = config != nullptr && config->roll->older_accepting(config->generation);
    *value = pending ? ngx_http_variable_null_value : done;
    return NGX_OK;
}

void read_retire(ngx_conf_t* cf, RetireConfig& config) {
    config.grace = static_cast<ngx_msec_t>(parse_duration(view(arguments(cf)[0])));
    config.max_generations = static_cast<std::size_t>(
        parse_count("generations", view(arguments(cf)[1]), 1, NGX_MAX_PROCESSES));

    ngx_str_t zone_name = to_ngx("headgate_workers");
    ngx_shm_zone_t* zone = ngx_shared_memory_add(
        cf, &zone_name, sizeof(WorkerRoll) + 8 * ngx_pagesize, &ngx_http_headgate_retire_module);
    ngx_str_t variable_name = to_ngx("headgate_takeover");
    ngx_http_variable_t* variable = ngx_http_add_variable(cf, &variable_name, 0);
    if (zone == nullptr || variable == nullptr) {
        throw std::runtime_error("headgate_retire may stand only once");
    }
    zone->init = open_roll;
    zone->data = &config;
    variable->get_handler = get_takeover;
}

ngx_command_t retire_commands[] = {
    {to_ngx("headgate_retire"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE2,
     directive<RetireConfig, read_retire>, NGX_HTTP_MAIN_CONF_OFFSET, 0, nullptr},
    ngx_null_command,
};

ngx_http_module_t retire_context = {
    .preconfiguration = nullptr,
    .postconfiguration = nullptr,
    .create_main_conf = create_config<RetireConfig>,
    .init_main_conf = nullptr,
    .create_srv_conf = nullptr,
    .merge_srv_conf = nullptr,
    .create_loc_conf = nullptr,
    .merge_loc_conf = nullptr,
};

}  // namespace
}  // namespace headgate::gateway

ngx_module_t ngx_http_headgate_retire_module = headgate::gateway::http_module(
    headgate::gateway::retire_context, headgate::gateway::retire_commands,
    headgate::gateway::start_retirement_watch, headgate::gateway::end_retirement_watch);

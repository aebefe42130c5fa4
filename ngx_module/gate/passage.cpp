#include "ngx_module/gate/passage.hpp"

#include "ngx_module/gate/settlement.hpp"
#include "ngx_module/gate/worker.hpp"
#include "ngx_module/nginx/boundary.hpp"
#include "ngx_module/nginx/internals.hpp"

namespace headgate {

void Identity::on_key_known(const KeyAnswer& result) {
    answer = result;
    keep_long_terms();
    passage.arrival = nginx_now().monotonic;
    passage.resume();
}

void Identity::keep_long_terms() {
    if (!answer.long_terms.empty()) [[unlikely]] {
        answer.long_terms = view(copy_to(passage.request->pool, answer.long_terms));
    }
}

Passage::Passage(ngx_http_request_t* r, Worker& its_worker)
    : request(r),
      worker(its_worker),
      arrival(static_cast<Millis>(ngx_current_msec)),
      cleanup_{end, this, nullptr} {
    internals::link_cleanup(*r->pool, cleanup_);
    ngx_http_set_ctx(r, this, ngx_http_headgate_module);
}

Passage& Passage::start(ngx_http_request_t* r, Worker& worker) {
    void* memory = ngx_palloc(r->pool, sizeof(Passage));
    if (memory == nullptr) {
        throw std::bad_alloc();
    }
    return *new (memory) Passage(r, worker);
}

[[gnu::noinline]] Passage* Passage::recover(ngx_http_request_t* r) {
    void* passage = internals::find_cleanup(*r->pool, end);
    ngx_http_set_ctx(r, passage, ngx_http_headgate_module);
    return static_cast<Passage*>(passage);
}

void Passage::park() {
    waited = true;
    ngx_connection_t* connection = request->connection;
    if (resumption_ == nullptr) {
        resumption_ = make_in<ngx_event_t>(request->pool);
        resumption_->data = this;
        resumption_->log = connection->log;
        resumption_->handler = on_resume;
    }
    request->read_event_handler = ngx_http_test_reading;
    request->write_event_handler = ngx_http_request_empty_handler;
    // A close that came with the request has raised its event already.
    if (connection->read->ready) {
        ngx_post_event(connection->read, &ngx_posted_events);
    } else if (ngx_handle_read_event(connection->read, 0) != NGX_OK) {
        throw std::runtime_error("cannot watch a parked request's connection");
    }
}

void Passage::park_for(Millis delay) {
    park();
    ngx_add_timer(resumption_, static_cast<ngx_msec_t>(delay));
}

void Passage::resume() {
    ngx_post_event(resumption_, &ngx_posted_events);
}

void Passage::on_resume(ngx_event_t* event) noexcept {
    Passage& passage = *static_cast<Passage*>(event->data);
    ngx_http_request_t* r = passage.request;
    ngx_connection_t* connection = r->connection;
    ngx_http_set_log_request(connection->log, r);
    r->read_event_handler = ngx_http_block_reading;
    r->write_event_handler = ngx_http_core_run_phases;
    if (passage.continuation != nullptr) {
        passage.continuation(passage);
    } else {
        ngx_http_core_run_phases(r);
    }
    ngx_http_run_posted_requests(connection);
}

[[gnu::hot]] void Passage::end(void* data) noexcept {
    Passage& passage = *static_cast<Passage*>(data);
    Worker& worker = passage.worker;
    const Now now = nginx_now();
    if (passage.waited) {
        worker.limiter().cancel(passage);
        if (passage.identity != nullptr) {
            worker.keys().cancel(*passage.identity);
        }
        if (passage.resumption_ != nullptr) {
            cancel_event(*passage.resumption_);
        }
    }
    if (may_need_settling(passage)) [[unlikely]] {
        settle_at_end(passage);
    }
    if (passage.decision.holds_slots) {
        worker.limiter().release(passage.charges, now);
    }
    if (passage.counted) {
        const ngx_http_request_t* r = passage.request;
        worker.metrics().observe_latency(now.wall - (r->start_sec * second_ms) -
                                         static_cast<Millis>(r->start_msec));
        if (r->headers_out.status >= NGX_HTTP_INTERNAL_SERVER_ERROR &&
            passage.refusal == Refusal::none) {
            worker.metrics().add(Count::service_errors);
        }
    }
}

}  // namespace headgate

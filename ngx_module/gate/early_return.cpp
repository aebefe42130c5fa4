#include "ngx_module/gate/early_return.hpp"

#include "ngx_module/gate/gate.hpp"
#include "ngx_module/gate/passage.hpp"
#include "ngx_module/nginx/internals.hpp"

namespace headgate {
namespace {

void return_after_waiting(Passage& passage) noexcept;

void guarded_return(ngx_http_script_engine_t* engine) noexcept {
    const Passage* known = Passage::find(engine->request);
    const bool is_error_page = known != nullptr && known->refusal != Refusal::none;
    const ngx_int_t result = is_error_page ? NGX_DECLINED : pass_gate(engine->request);
    if (result == NGX_DECLINED) {
        internals::run_return(*engine);
        return;
    }
    if (result == NGX_DONE) {
        // The script must not run again from its start: its rewrites would apply twice.
        Passage& passage = *Passage::find(engine->request);
        passage.continuation = return_after_waiting;
        passage.continuation_data = engine->ip;
    }
    internals::end_script(*engine, result);
}

void return_after_waiting(Passage& passage) noexcept {
    ngx_http_script_engine_t engine{};
    engine.request = passage.request;
    engine.ip = static_cast<u_char*>(passage.continuation_data);
    passage.continuation = nullptr;
    guarded_return(&engine);
    if (engine.status != NGX_DONE) {
        ngx_http_finalize_request(engine.request, engine.status);
    }
}

}  // namespace

void guard_returns(ngx_conf_t* cf) {
    internals::hook_returns(cf, guarded_return);
}

}  // namespace headgate

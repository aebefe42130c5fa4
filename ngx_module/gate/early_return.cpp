#include "ngx_module/gate/early_return.hpp"

#include <algorithm>
#include <cstring>

#include "ngx_module/gate/gate.hpp"
#include "ngx_module/gate/passage.hpp"

namespace headgate {
namespace {

// A script ends at a null instruction.
std::uintptr_t end_of_script = 0;

void return_after_waiting(Passage& passage) noexcept;

void guarded_return(ngx_http_script_engine_t* engine) noexcept {
    const Passage* known = Passage::find(engine->request);
    const bool is_error_page = known != nullptr && known->refusal != Refusal::none;
    const ngx_int_t result = is_error_page ? NGX_DECLINED : pass_gate(engine->request);
    if (result == NGX_DECLINED) {
        ngx_http_script_return_code(engine);
        return;
    }
    if (result == NGX_DONE) {
        // The script must not run again from its start: its rewrites would apply twice.
        Passage& passage = *Passage::find(engine->request);
        passage.continuation = return_after_waiting;
        passage.continuation_data = engine->ip;
    }
    engine->status = result;
    engine->ip = reinterpret_cast<u_char*>(&end_of_script);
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

// The rewrite module keeps its configuration private; its first member has always been the script.
ngx_array_t* rewrite_script(ngx_conf_t* cf) {
    const std::span modules(cf->cycle->modules, cf->cycle->modules_n);
    const auto rewrite = std::ranges::find_if(modules, [](const ngx_module_t* module) {
        return std::strcmp(module->name, "ngx_http_rewrite_module") == 0;
    });
    if (rewrite == modules.end()) {
        return nullptr;
    }
    void** configs = static_cast<ngx_http_conf_ctx_t*>(cf->ctx)->loc_conf;
    return *static_cast<ngx_array_t**>(configs[(*rewrite)->ctx_index]);
}

}  // namespace

void guard_returns(ngx_conf_t* cf) {
    const ngx_array_t* script = rewrite_script(cf);
    if (script == nullptr) {
        return;
    }
    // Instructions are aligned, and start with the address of their function.
    const std::span words(static_cast<ngx_http_script_code_pt*>(script->elts),
                          script->nelts / sizeof(ngx_http_script_code_pt));
    std::ranges::replace(words, &ngx_http_script_return_code,
                         static_cast<ngx_http_script_code_pt>(guarded_return));
}

}  // namespace headgate

#include "ngx_module/config/value.hpp"

#include <algorithm>
#include <cctype>

#include "shared/text/invalid_input.hpp"

namespace headgate {

Value::Value(ngx_conf_t* cf, std::string_view text) {
    ngx_str_t source = to_ngx(text);
    ngx_http_compile_complex_value_t compilation{};
    compilation.cf = cf;
    compilation.value = &source;
    compilation.complex_value = &compiled_;
    if (ngx_http_compile_complex_value(&compilation) != NGX_OK) {
        throw InvalidInput("cannot read the variables in \"{}\"", text);
    }
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    // "$1" is a capture, not a variable.
    if (text.size() > 1 && text[0] == '$' && std::isdigit(static_cast<u_char>(text[1])) == 0 &&
        std::ranges::all_of(text.substr(1), in_name)) {
        ngx_str_t name = to_ngx(text.substr(1));
        variable_ = ngx_http_get_variable_index(cf, &name);
    }
}

std::string_view Value::evaluate(ngx_http_request_t* r) const {
    ngx_str_t result;
    if (ngx_http_complex_value(r, const_cast<ngx_http_complex_value_t*>(&compiled_), &result) !=
        NGX_OK) {
        throw std::bad_alloc();
    }
    return view(result);
}

}  // namespace headgate

#include "ngx_module/gate/ignored_keys.hpp"

#include <algorithm>

#include "ngx_module/gate/worker.hpp"
#include "shared/callers/records.hpp"

namespace headgate {
namespace {

bool has_shape_of_key(const KeysConfig& keys, std::string_view token) {
    return looks_issued(token) || std::ranges::any_of(keys.patterns, [&](const auto& candidate) {
               return candidate->pattern.matches(token);
           });
}

}  // namespace

bool remove_ignored_keys(RequestContext& ctx, const SentKey& sent, const Caller& address) {
    const KeysConfig& keys = main_config(ctx.request).keys;
    const std::string_view token = sent.bearer_token;
    const bool is_key = !token.empty() && ((sent.in_own_header && token == sent.key) ||
                                           has_shape_of_key(keys, token));
    replace_key_headers(ctx.request, keys, is_key ? token : sent.in_own_header ? sent.key : "", "");
    if (token.empty() || is_key) {
        return true;
    }
    Identity& identity = *ctx.identity;
    identity.ignored_token = token;
    KeyDirectory& directory = ctx.worker.keys();
    if (directory.find(token, identity.answer, nginx_now()) ||
        directory.look_up(token, KeyShape::foreign, address, identity.answer, identity)) {
        return true;
    }
    ctx.park();
    ctx.worker.watch_key_waiters();
    return false;
}

void conclude_ignored_token(RequestContext& ctx, const Caller& address) {
    Identity& identity = *ctx.identity;
    const std::string_view token = std::exchange(identity.ignored_token, {});
    const KeyStatus status = std::exchange(identity.answer, {}).status;
    KeyDirectory& directory = ctx.worker.keys();
    if (status == KeyStatus::valid || status == KeyStatus::withdrawn) {
        replace_key_headers(ctx.request, main_config(ctx.request).keys, token, "");
    } else if (status == KeyStatus::unknown) {
        if (ctx.waited) {
            directory.count_miss(KeyShape::foreign, address);
        }
    } else if (!directory.rules_out(token)) {
        ctx.refusal = Refusal::unavailable;
        ctx.worker.complain(
            "refused a request: Redis cannot say whether its bearer token is a gateway key");
    }
}

}  // namespace headgate

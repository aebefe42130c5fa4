#include "tests/simulator/redis_model.hpp"

#include <algorithm>
#include <utility>

#include "ngx_module/limiter/alone.hpp"

namespace headgate::simulator {
namespace {

using Holder = RedisModel::Holder;

// One run of the script, step for step.
class Call {
public:
    Call(RedisModel::State stored, const SyncRequest& request, Millis clock)
        : state(std::move(stored)), request_(request), limit_(request.limit), now_(clock) {
        if (limit_.kind == LimitKind::rate) {
            state.skew = std::max(state.skew, state.last_call - now_);
            now_ += state.skew;
        } else if (is_quota() && now_ >= state.mark) {
            state = {};
        }
        state.last_call = now_;
    }

    ScriptResult run() {
        drop_silent_holders();
        if (!settle()) {
            return {};
        }
        if (is_quota() && (state.mark == 0 || state.debt + others_hold_ + kept_ == 0)) {
            state.mark = limit_.kind == LimitKind::quota ? now_ + limit_.period
                                                         : calendar_window_end(limit_.kind, now_);
            result_.began_window = true;
        }
        SyncReply reply;
        reply.owed = (limit_.kind == LimitKind::rate ? replay_spends() : state.debt) +
                     (others_hold_ * scale());
        const bool left_short = grant(reply);
        recall(reply, left_short);
        store(reply);
        result_.reply = reply;
        return result_;
    }

    RedisModel::State state;

private:
    [[nodiscard]] bool is_quota() const {
        return limit_.kind != LimitKind::rate && limit_.kind != LimitKind::concurrency;
    }
    [[nodiscard]] std::int64_t scale() const { return Meter::scale(limit_); }
    [[nodiscard]] Millis answers() const { return request_.life + (request_.life / 4); }
    [[nodiscard]] Tokens in_use() const {
        return limit_.kind == LimitKind::concurrency ? request_.overdraft : 0;
    }

    void charge(Tokens tokens, Millis at) {
        if (is_quota()) {
            state.debt += tokens;
        } else if (limit_.kind == LimitKind::rate && tokens > 0) {
            at = std::max(at, state.mark);
            const auto later = std::ranges::find_if(
                state.spends, [&](const auto& spend) { return spend.first > at; });
            state.spends.insert(later, {at, tokens});
        }
    }

    [[nodiscard]] std::int64_t drained(std::int64_t level, Millis elapsed) const {
        return elapsed > level / limit_.amount ? -1 : level - (elapsed * limit_.amount);
    }

    std::int64_t replay_spends() {
        constexpr std::size_t most_spends = 32;
        const std::int64_t full = limit_.capacity * scale();
        std::int64_t level = state.debt;
        Millis at = state.mark;
        std::vector<std::pair<Millis, Tokens>> later;
        std::size_t left_to_replay = state.spends.size();
        for (const auto& [time, tokens] : state.spends) {
            const std::int64_t left = drained(level, std::min(time, now_) - at);
            level = std::min(std::max<std::int64_t>(left, 0) + (tokens * scale()), full);
            at = std::min(time, now_);
            const bool too_many = left_to_replay-- > most_spends;
            if (later.empty() && time <= now_ && (left >= 0 || at <= reports_from_ || too_many)) {
                state.debt = level;
                state.mark = at;
            } else if (!later.empty() && left >= later.back().second * scale() && time <= now_) {
                later.back() = {time, later.back().second + tokens};
            } else {
                later.emplace_back(time, tokens);
            }
        }
        state.spends = later;
        return std::clamp<std::int64_t>(drained(level, now_ - at), 0, full);
    }

    void drop_silent_holders() {
        reports_from_ = now_;
        const Millis silence = is_quota() && state.holders.size() <= 256 ? minute_ms : 0;
        for (const Holder& holder : std::exchange(state.holders, {})) {
            if (holder.id == request_.holder) {
                mine_ = holder;
            } else if (now_ >= holder.answers_until + (holder.held > 0 ? silence : 0)) {
                charge(holder.held, holder.ends);
            } else {
                state.holders.push_back(holder);
                others_hold_ += holder.held;
                if (holder.held > 0) {
                    reports_from_ = std::min(reports_from_, holder.answers_until - answers());
                }
                sharers_ += now_ < holder.answers_until ? 1 : 0;
            }
        }
    }

    bool settle() {
        Tokens unreported = request_.overdraft;
        if (mine_) {
            const std::uint32_t step = request_.sequence - mine_->sequence;
            if (step == 0 || step > 1U << 31U) {
                return false;
            }
            unreported = static_cast<std::uint32_t>(request_.spent_total - mine_->reported);
            kept_ = std::max<Tokens>(std::min(request_.keep, mine_->held - unreported), 0);
            recalled_at_ = mine_->recalled_at;
        }
        kept_ = std::max(kept_, in_use());
        recalled_at_ = kept_ == in_use() ? 0 : recalled_at_;
        for (const Spend& spend : request_.spends) {
            const Tokens tokens = std::min(spend.tokens, unreported);
            charge(tokens, now_ - spend.age);
            unreported -= tokens;
        }
        charge(unreported, now_ + 1);
        return true;
    }

    // Returns whether the waiting requests get less than they need.
    bool grant(SyncReply& reply) const {
        const Tokens unit = request_.unit;
        const Tokens idle = kept_ - in_use();
        Tokens free =
            std::max<Tokens>((((limit_.capacity * scale()) - reply.owed) / scale()) - kept_, 0);
        const Tokens for_waiting = request_.need <= free ? request_.need : free - (free % unit);
        free -= for_waiting;
        Tokens ahead = 0;
        if (recalled_at_ == 0) {
            Tokens fair = (free + idle) / (2 * sharers_);
            if (request_.flooded) {
                fair = free + kept_;
            } else if (free >= 2 * unit) {
                fair = std::max(fair, unit);
            }
            ahead = std::clamp<Tokens>(std::min(request_.spare, fair) - idle, 0, free);
            ahead -= ahead % unit;
        }
        reply.free = free - ahead;
        reply.held = kept_ + for_waiting + ahead;
        reply.recalled = recalled_at_ > 0;
        return for_waiting < request_.need;
    }

    void recall(SyncReply& reply, bool left_short) {
        for (Holder& holder : state.holders) {
            if (holder.held == 0 || now_ >= holder.answers_until) {
                continue;
            }
            reply.others_may_return = true;
            if (!left_short) {
                continue;
            }
            if (request_.may_recall && holder.recalled_at == 0 && now_ >= holder.sheltered_until) {
                holder.recalled_at = now_;
                result_.recalled.push_back(holder.id);
            }
            const Millis waited = std::max<Millis>(now_ - holder.recalled_at, 0);
            if (waited < request_.patience) {
                reply.ask_again = std::max(reply.ask_again, 1 + (waited / 4));
            }
        }
    }

    void store(SyncReply& reply) {
        constexpr Millis shelter = 50;
        reply.lease = request_.lease;
        result_.ttl = answers();
        if (is_quota()) {
            result_.ttl = reply.window_left = state.mark - now_;
            reply.lease = std::min(reply.lease, reply.window_left);
        } else if (limit_.kind == LimitKind::rate) {
            result_.ttl +=
                (reply.owed + (reply.held * scale()) + limit_.amount - 1) / limit_.amount;
        }
        state.holders.push_back({request_.holder, request_.sequence, request_.spent_total,
                                 reply.held, now_ + reply.lease, now_ + answers(), recalled_at_,
                                 request_.flooded ? now_ + shelter : 0});
    }

    const SyncRequest& request_;
    const Limit& limit_;
    Millis now_;
    ScriptResult result_;
    std::optional<Holder> mine_;
    Tokens others_hold_ = 0;
    Tokens sharers_ = 1;
    Millis reports_from_ = 0;
    Tokens kept_ = 0;
    Millis recalled_at_ = 0;
};

}  // namespace

ScriptResult RedisModel::sync(const std::string& name, const SyncRequest& request, Millis clock) {
    State& stored = counters_[name];
    Call call(clock > stored.expires ? State{} : stored, request, clock);
    ScriptResult result = call.run();
    if (result.reply) {
        stored = std::move(call.state);
        stored.expires = clock + result.ttl;
    }
    return result;
}

}  // namespace headgate::simulator

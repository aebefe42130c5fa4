#include "tests/simulator/world.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/simulator/private_zone.hpp"

namespace headgate::simulator {
namespace {

// How long the Redis client waits for a reply before it reports a failure.
constexpr Micros longest_flight = second_us;

std::string plan_name(std::size_t limit) {
    return "p" + std::to_string(limit);
}

}  // namespace

struct World::Node {
    Node(const Fleet& fleet, Random& random)
        : memory(fleet.zone_entries, random.below(SIZE_MAX)),
          // Some nodes pass the point where a Tick wraps.
          clock_start(random.between((Millis{1} << 32) - 20'000, Millis{1} << 32) * millisecond_us +
                      random.between(0, 999)),
          drift(fleet.clock_drift * ((2 * random.fraction()) - 1)) {}

    [[nodiscard]] Micros clock_at(Micros time) const {
        return clock_start + time + std::llround(static_cast<double>(time) * drift);
    }

    PrivateZone memory;
    Zone& zone = memory.zone;
    Micros clock_start;
    double drift;
    Micros cut_off_until = 0;
    bool has_lowered_limits = false;
    std::uint64_t failovers_noticed = 0;
    Micros noticed_at = 0;
    std::vector<std::shared_ptr<Worker>> workers;
    std::vector<std::shared_ptr<Worker>> retiring;
};

// One worker's Redis client. It has no order and no memory, which is worse than any real one.
class World::Connection final : public redis::Client {
public:
    Connection(World& world, Node& node) : world_(world), node_(node) {}

    void call(std::string_view /*key*/, redis::Words command, redis::OnReply on_reply) override {
        exchange(std::move(on_reply), [&world = world_, command = std::move(command)] {
            using Kind = redis::Reply::Kind;
            const auto info = "master_replid:" + std::to_string(world.failovers_) + "\r\n";
            return redis::Reply{command.front() == "INFO" ? Kind::string : Kind::nil, 0, info, {}};
        });
    }

    void run(std::string_view script, redis::Words keys, redis::Words arguments,
             redis::OnReply on_reply) override {
        exchange(std::move(on_reply), [&world = world_, script, keys = std::move(keys),
                                       arguments = std::move(arguments)] {
            return redis::Reply{
                redis::Reply::Kind::string, 0, world.run_script(script, keys, arguments), {}};
        });
    }

    void subscribe(std::string /*channel*/, std::function<void(std::string_view)> on_message,
                   std::function<void()> /*on_subscribed*/) override {
        on_notice = std::move(on_message);
    }

    [[nodiscard]] bool available(std::string_view /*key*/) const override {
        return !world_.network.partitioned &&
               world_.now_ >= std::max(node_.cut_off_until, world_.redis_away_until_);
    }

    [[nodiscard]] redis::Words key_for_each_shard() const override { return {""}; }

    [[nodiscard]] redis::Status status() const override {
        return {{{"redis", available(""), world_.failovers_}}, {}};
    }

    std::function<void(std::string_view)> on_notice;

private:
    void exchange(redis::OnReply on_reply, const std::function<redis::Reply()>& execute) {
        const auto answer = [alive = std::weak_ptr(alive_),
                             pending = std::make_shared<redis::OnReply>(std::move(on_reply))](
                                const redis::Reply& reply) {
            if (!alive.expired() && *pending) {
                std::exchange(*pending, nullptr)(reply);
            }
        };
        world_.after(available("") ? longest_flight : 0,
                     [answer] { answer({redis::Reply::Kind::failure, 0, "no answer", {}}); });
        // Nothing passes between a worker and a primary that has been replaced.
        const auto if_same_primary = [&world = world_,
                                      failovers = world_.failovers_](const auto& action) {
            world.transmit([=, &world] {
                if (world.failovers_ == failovers) {
                    action();
                }
            });
        };
        for (int copies = world_.random.chance(world_.network.repeated) ? 2 : 1;
             copies > 0 && available(""); --copies) {
            if_same_primary(
                [=] { if_same_primary([answer, reply = execute()] { answer(reply); }); });
        }
    }

    World& world_;
    Node& node_;
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

class World::Worker final : public Host, public std::enable_shared_from_this<Worker> {
public:
    Worker(World& world, Node& node)
        : world_(world),
          node_(node),
          id_(++world.last_worker_),
          has_lowered_limits_(node.has_lowered_limits),
          connection_(world, node),
          limiter_(node.zone, {.redis = RedisNames(), .store = "", .outage = world.fleet.outage},
                   &connection_, *this, id_) {
        for (const Limit& limit :
             has_lowered_limits_ ? world.fleet.lowered_limits : world.fleet.limits) {
            counters_.push_back(limiter_.counter_for(plan_name(counters_.size()), limit));
        }
    }

    void start() { limiter_.start(now()); }

    void submit(Request request) {
        const auto place = open_.emplace(open_.end(), *this, std::move(request), world_.now_);
        place->place = place;
        for (const Item& item : place->request.items) {
            const Caller caller = item.caller();
            place->charges.push_back(
                Limiter::charge(counters_[item.limit], caller, limiter_.fingerprint(caller),
                                item.cost, false, CounterScope::plan, place->request.is_reported));
        }
        const Decision decision = limiter_.admit(place->charges, now().monotonic, now());
        place->waited = decision.verdict == Verdict::waiting;
        if (place->waited) {
            limiter_.park(*place, place->charges, now().monotonic, now());
        } else {
            place->on_decided(decision);
        }
    }

    void on_notice(const std::string& message) const {
        if (connection_.available("")) {
            connection_.on_notice(message);
        }
    }

    void retire() {
        is_retiring_ = true;
        limiter_.retire(now());
    }

    [[nodiscard]] bool idle() const { return limiter_.idle() && open_.empty(); }

    void die() {
        Zone::Access(node_.zone, now()).remove_worker(id_);
        for (const Open& open : open_) {
            if (open.admitted) {
                world_.observer_.on_ended(open.request, open.outcome, true);
            }
        }
    }

    // Runs `action` unless the worker has gone by then.
    std::function<void()> if_alive(std::function<void(Worker&)> action) {
        return [weak = weak_from_this(), action = std::move(action)] {
            if (const auto worker = weak.lock()) {
                action(*worker);
            }
        };
    }

private:
    struct Open final : Waiter {
        Open(Worker& its_worker, Request its_request, Micros now)
            : worker(its_worker), request(std::move(its_request)), arrived(now) {}

        void on_decided(const Decision& decision) override {
            World& world = worker.world_;
            outcome = {decision.verdict,           waited, arrived, worker.has_lowered_limits_,
                       worker.predates_failover(), {}};
            for (const Charge& charge : charges) {
                outcome.from_share.push_back(charge.from_share);
            }
            admitted = decision.verdict == Verdict::allowed;
            world.observer_.on_decided(request, outcome, world.now_);
            if (request.on_decided) {
                world.after(0, [tell = request.on_decided, told = outcome] { tell(told); });
            }
            world.after(admitted ? request.lasts : 0,
                        worker.if_alive([this](Worker& alive) { alive.end(*this); }));
        }

        Worker& worker;
        Request request;
        Micros arrived;
        std::vector<Charge> charges;
        std::list<Open>::iterator place;
        Outcome outcome{};
        bool waited = false;
        bool admitted = false;
    };

    Now now() override { return {node_.clock_at(world_.now_) / millisecond_us, 0}; }
    void count_syncs(std::size_t sent, std::size_t /*failed*/) override { world_.syncs_ += sent; }
    void complain(std::string_view text) override { throw std::logic_error(std::string(text)); }

    void on_new_primary() override {
        if (std::exchange(node_.failovers_noticed, world_.failovers_) != world_.failovers_) {
            node_.noticed_at = world_.now_;
        }
    }

    // As docs/redis.md bounds it: for 2 s after the node has met the new primary, and a term at
    // most.
    [[nodiscard]] bool predates_failover() const {
        constexpr Micros grace = 2020 * millisecond_us;
        return world_.failovers_ > 0 &&
               world_.now_ < world_.failed_over_at_ + (term_length * millisecond_us) &&
               (node_.failovers_noticed != world_.failovers_ ||
                world_.now_ < node_.noticed_at + grace);
    }

    void wake() {
        wake_at_.reset();
        limiter_.run(now());
        if (is_retiring_ && open_.empty() && limiter_.may_exit(now())) {
            die();
            std::erase(node_.retiring, shared_from_this());
        }
    }

    void end(Open& open) {
        if (open.admitted) {
            LimitStatus status;
            limiter_.settle(open.charges, open.request.settlement, status, now());
            limiter_.release(open.charges, now());
            world_.observer_.on_ended(open.request, open.outcome, false);
        }
        open_.erase(open.place);
    }

    void wake_by(Millis time) override {
        if (wake_at_ && *wake_at_ <= time) {
            return;
        }
        wake_at_ = time;
        const Micros on_its_clock = (time * millisecond_us) - node_.clock_at(world_.now_);
        // Timers fire a little late; and even the end of a turn of the loop is not at once.
        const Micros delay = std::max<Micros>(on_its_clock, 0) + world_.random.between(10, 100);
        world_.after(delay, if_alive([time](Worker& worker) {
                         if (worker.wake_at_ == time) {
                             worker.wake();
                         }
                     }));
    }

    World& world_;
    Node& node_;
    WorkerId id_;
    bool has_lowered_limits_;
    bool is_retiring_ = false;
    Connection connection_;
    Limiter limiter_;
    std::vector<Counter> counters_;
    std::list<Open> open_;
    std::optional<Millis> wake_at_;
};

World::World(Fleet its_fleet, std::uint64_t seed, Observer& observer)
    : random(seed), fleet(std::move(its_fleet)), observer_(observer) {
    // A few seconds before some midnight in the next decades, often the last of a month.
    const Millis day = random.between(20'000, 60'000) * day_ms;
    redis_clock_offset_ =
        calendar_window_end(random.one_of({LimitKind::daily_quota, LimitKind::monthly_quota}),
                            day) -
        random.between(1000, 8000);
    while (nodes_.size() < fleet.nodes) {
        nodes_.push_back(start_node());
    }
}

World::~World() = default;

void World::after(Micros delay, std::function<void()> action) {
    events_.push_back({now_ + delay, events_made_++, std::move(action)});
    std::ranges::push_heap(events_, std::greater{});
}

void World::run_for(Micros span) {
    const Micros end = now_ + span;
    while (!events_.empty() && events_.front().time <= end) {
        std::ranges::pop_heap(events_, std::greater{});
        const Event event = std::move(events_.back());
        events_.pop_back();
        now_ = event.time;
        event.action();
    }
    now_ = end;
}

void World::submit(Request request) {
    const auto& workers = nodes_.at(request.node)->workers;
    workers[random.below(workers.size())]->submit(std::move(request));
}

void World::kill_a_worker(std::size_t node) {
    auto& workers = nodes_.at(node)->workers;
    std::swap(workers[random.below(workers.size())], workers.back());
    workers.back()->die();
    workers.pop_back();
    spawn_worker(*nodes_[node]);
}

void World::reload(std::size_t index, bool with_lowered_limits) {
    Node& node = *nodes_.at(index);
    node.has_lowered_limits = with_lowered_limits;
    for (const auto& worker : std::exchange(node.workers, {})) {
        spawn_worker(node);
        worker->retire();
        node.retiring.push_back(worker);
    }
}

void World::kill_node(std::size_t index) {
    for (auto* workers : {&nodes_.at(index)->workers, &nodes_[index]->retiring}) {
        for (const auto& worker : std::exchange(*workers, {})) {
            worker->die();
        }
    }
    nodes_[index] = start_node();
}

void World::stop_node(std::size_t index) {
    Node& node = *stopped_nodes_.emplace_back(std::exchange(nodes_.at(index), start_node()));
    for (const auto& worker : std::exchange(node.workers, {})) {
        worker->retire();
        node.retiring.push_back(worker);
    }
}

void World::fail_over(Micros lag, Micros outage) {
    if (std::exchange(is_losing_writes_, true)) {
        return;
    }
    redis_.begin_losing_writes();
    after(lag, [this, outage] {
        redis_.lose_writes();
        is_losing_writes_ = false;
        ++failovers_;
        failed_over_at_ = now_;
        redis_away_until_ = std::max(redis_away_until_, now_ + outage);
        observer_.on_failover();
    });
}

Tokens World::look_at(const Item& item) {
    SyncRequest request;
    request.action = SyncAction::look;
    request.limit = fleet.limits.at(item.limit);
    const auto look = [&] {
        const auto reply =
            run_script(script_for(family_of(request.limit)), {counter_name(fleet, item)},
                       {encode(request), "", encode({}, 0)});
        return decode_sync_replies(reply).at(0).free;
    };
    look();
    run_for(50 * millisecond_us);
    request.patience = 52;
    return look();
}

void World::top_up(const Item& item, Tokens amount, std::string_view id) {
    const std::string key = counter_name(fleet, item);
    run_script(script_for(LimitFamily::credits), {key, RedisNames().top_ups(key)},
               {encode_top_up(amount, id), "", encode({}, 0)});
}

void World::cut_off(std::size_t node, Micros span) {
    nodes_.at(node)->cut_off_until = now_ + span;
}

bool World::all_workers_idle() const {
    const auto is_idle = [](const auto& node) {
        return std::ranges::all_of(node->workers, &Worker::idle) && node->retiring.empty();
    };
    return std::ranges::all_of(nodes_, is_idle) && std::ranges::all_of(stopped_nodes_, is_idle);
}

std::string World::counter_name(const Fleet& fleet, const Item& item) {
    const Limit& limit = fleet.limits.at(item.limit);
    return counter_key(
        RedisNames(), family_of(limit),
        counter_id(item.caller(), counter_label(CounterScope::plan, plan_name(item.limit), limit)));
}

std::unique_ptr<World::Node> World::start_node() {
    auto node = std::make_unique<Node>(fleet, random);
    node->failovers_noticed = failovers_;
    while (node->workers.size() < fleet.workers) {
        spawn_worker(*node);
    }
    return node;
}

void World::spawn_worker(Node& node) {
    node.workers.emplace_back(std::make_shared<Worker>(*this, node))->start();
}

void World::transmit(std::function<void()> deliver) {
    if (network.partitioned || random.chance(network.lost)) {
        return;
    }
    const Micros usual = random.between(network.one_way / 2, network.one_way * 3 / 2);
    after(random.chance(network.late) ? random.between(0, 2 * second_us) : usual,
          std::move(deliver));
}

std::string World::run_script(std::string_view script, const redis::Words& keys,
                              const redis::Words& arguments) {
    const Millis clock = redis_clock_offset_ + (now_ / millisecond_us);
    const LuaRedis::Result result = redis_.run(script, keys, arguments, clock);
    if (script.data() != term_script().data()) {
        auto key = keys.begin();
        for (const SyncReply& reply : decode_sync_replies(result.reply)) {
            observer_.on_sync(*key++, reply, clock, is_losing_writes_);
        }
    }
    for (const std::string& notice : result.notices) {
        for (const auto& node : nodes_) {
            for (const auto* workers : {&node->workers, &node->retiring}) {
                for (const auto& worker : *workers) {
                    transmit(
                        worker->if_alive([notice](Worker& alive) { alive.on_notice(notice); }));
                }
            }
        }
    }
    return result.reply;
}

}  // namespace headgate::simulator

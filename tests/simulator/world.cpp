#include "tests/simulator/world.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ngx_module/limiter/alone.hpp"
#include "shared/limits/notice.hpp"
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
    std::vector<std::shared_ptr<Worker>> workers;
    std::vector<std::shared_ptr<Worker>> retiring;
};

class World::Worker final : public Host, public std::enable_shared_from_this<Worker> {
public:
    Worker(World& world, Node& node)
        : world_(world),
          node_(node),
          id_(++world.last_worker_),
          limiter_(node.zone, {.redis = RedisNames(), .store = "", .outage = world.fleet.outage},
                   *this, id_, now()) {
        for (const Limit& limit : world.fleet.limits) {
            counters_.push_back(limiter_.counter_for(plan_name(counters_.size()), limit));
        }
    }

    void submit(Request request) {
        const auto place = open_.emplace(open_.end(), *this, std::move(request), world_.now_);
        place->place = place;
        for (const Item& item : place->request.items) {
            const Caller caller{CallerKind::key, item.key};
            place->charges.push_back(Limiter::charge(
                counters_[item.limit], caller, limiter_.fingerprint(caller), item.cost, false));
        }
        const Decision decision = limiter_.admit(place->charges, now().monotonic, now());
        place->waited = decision.verdict == Verdict::waiting;
        if (place->waited) {
            limiter_.park(*place, place->charges, now().monotonic, now());
        } else {
            place->on_decided(decision);
        }
    }

    void on_notice(const std::string& message) { limiter_.on_notice(message, now()); }
    void retire() { limiter_.retire(now()); }
    [[nodiscard]] bool idle() const { return limiter_.idle() && open_.empty(); }

    void die() {
        Zone::Access(node_.zone, now()).remove_worker(id_, true);
        for (const Open& open : open_) {
            if (open.admitted) {
                world_.observer_.on_ended(open.request);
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
            const Outcome outcome{decision.verdict, waited, arrived};
            admitted = decision.verdict == Verdict::allowed;
            world.observer_.on_decided(request, outcome, world.now_);
            if (request.on_decided) {
                world.after(0, [tell = request.on_decided, outcome] { tell(outcome); });
            }
            world.after(admitted ? request.lasts : 0,
                        worker.if_alive([this](Worker& alive) { alive.end(*this); }));
        }

        Worker& worker;
        Request request;
        Micros arrived;
        std::vector<Charge> charges;
        std::list<Open>::iterator place;
        bool waited = false;
        bool admitted = false;
    };

    [[nodiscard]] Now now() const { return {node_.clock_at(world_.now_) / millisecond_us, 0}; }

    void end(Open& open) {
        if (open.admitted) {
            limiter_.release(open.charges, now());
            world_.observer_.on_ended(open.request);
        }
        open_.erase(open.place);
    }

    bool can_reach(std::string_view /*counter*/) override {
        return !world_.network.partitioned && world_.now_ >= node_.cut_off_until;
    }

    void send(const std::string& counter, const Flight& flight) override {
        const auto answer = [weak = weak_from_this(), flight, answered = std::make_shared<bool>()](
                                const std::optional<SyncReply>& reply) {
            const auto worker = weak.lock();
            if (worker && !std::exchange(*answered, true)) {
                worker->limiter_.on_reply(flight, reply, worker->now());
            }
        };
        world_.after(longest_flight, [answer] { answer(std::nullopt); });
        for (int copies = world_.random.chance(world_.network.repeated) ? 2 : 1; copies > 0;
             --copies) {
            world_.transmit([&world = world_, counter, flight, answer] {
                world.run_script(counter, flight, answer);
            });
        }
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
                             worker.wake_at_.reset();
                             worker.limiter_.run(worker.now());
                         }
                     }));
    }

    World& world_;
    Node& node_;
    WorkerId id_;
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
        Node& node = *nodes_.emplace_back(std::make_unique<Node>(fleet, random));
        while (node.workers.size() < fleet.workers) {
            spawn_worker(node);
        }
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

void World::reload(std::size_t index) {
    Node& node = *nodes_.at(index);
    std::erase_if(node.retiring,
                  [](const auto& worker) { return worker->idle() && (worker->die(), true); });
    for (const auto& worker : std::exchange(node.workers, {})) {
        worker->retire();
        node.retiring.push_back(worker);
        spawn_worker(node);
    }
}

void World::cut_off(std::size_t node, Micros span) {
    nodes_.at(node)->cut_off_until = now_ + span;
}

bool World::all_workers_idle() const {
    return std::ranges::all_of(nodes_, [](const auto& node) {
        return std::ranges::all_of(node->workers, &Worker::idle) &&
               std::ranges::all_of(node->retiring, &Worker::idle);
    });
}

std::string World::counter_name(const Fleet& fleet, const Item& item) {
    return counters_of(RedisNames(), {CallerKind::key, item.key}) +
           counter_suffix(plan_name(item.limit), fleet.limits.at(item.limit));
}

void World::spawn_worker(Node& node) {
    node.workers.push_back(std::make_shared<Worker>(*this, node));
}

void World::transmit(std::function<void()> deliver) {
    if (network.partitioned || random.chance(network.lost)) {
        return;
    }
    const Micros usual = random.between(network.one_way / 2, network.one_way * 3 / 2);
    after(random.chance(network.late) ? random.between(0, 2 * second_us) : usual,
          std::move(deliver));
}

void World::run_script(const std::string& name, const Flight& flight,
                       const std::function<void(const std::optional<SyncReply>&)>& answer) {
    ++script_calls_;
    const Millis clock = redis_clock_offset_ + (now_ / millisecond_us);
    const ScriptResult result = redis_.sync(name, flight.request, clock);
    observer_.on_script(name, flight.request, clock, result, now_);
    transmit([answer, reply = result.reply] { answer(reply); });
    if (result.recalled.empty()) {
        return;
    }
    std::string notice(1, static_cast<char>(Notice::recall));
    for (const HolderId& holder : result.recalled) {
        notice += encode(holder);
    }
    for (const auto& node : nodes_) {
        for (const auto* workers : {&node->workers, &node->retiring}) {
            for (const auto& worker : *workers) {
                transmit(worker->if_alive([notice](Worker& alive) { alive.on_notice(notice); }));
            }
        }
    }
}

}  // namespace headgate::simulator

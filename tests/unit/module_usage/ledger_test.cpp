#include "ngx_module/usage/ledger.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <random>

#include <catch2/catch.hpp>

using namespace headgate;
using namespace headgate::usage;

namespace {

constexpr std::size_t ledger_bytes = 16 << 10;

// All that outlasts a killed process: a ledger, and what stands for Redis.
struct Survivors {
    alignas(64) std::array<std::byte, ledger_bytes> ledger;
    std::atomic<std::uint64_t> served;

    // Two versions, so that taking a batch is one store, as it is one script in Redis.
    struct Taken {
        std::uint64_t number;
        Counts counts;
    };
    std::array<Taken, 2> taken;
    std::atomic<std::size_t> current;
};

RowName row_for(const Ledger& ledger, const std::string& service, Day day = 1) {
    static const Digest key_id{1};
    RowName name{"acme", service, "pro", &key_id, day};
    ledger.prepare(name);
    return name;
}

bool add_request(Ledger& ledger, const std::string& service, Day day = 1) {
    return ledger.add(row_for(ledger, service, day), {1, 3});
}

void send_all(Ledger& ledger, Survivors& survivors) {
    ledger.seal();
    while (const auto batch = ledger.batch_at(ledger.acknowledged())) {
        Survivors::Taken taken = survivors.taken[survivors.current];
        if (std::exchange(taken.number, batch->number) < batch->number) {
            for (std::string_view rest = batch->rows; !rest.empty();) {
                taken.counts += total_of(take_series(rest));
            }
            survivors.taken[1 - survivors.current] = taken;
            survivors.current = 1 - survivors.current;
        }
        ledger.acknowledge(batch->number);
    }
}

}  // namespace

TEST_CASE("a ledger gives each row back once, in batches that never change") {
    std::mt19937 random(GENERATE(1U, 2U, 3U));
    const auto memory = std::make_unique<Survivors>();
    Ledger ledger(memory->ledger);
    std::map<std::pair<std::string, Day>, std::uint64_t> unsent;
    std::optional<Batch> in_flight;
    std::size_t refusals = 0;
    const auto deliver = [&] {
        const auto batch = ledger.batch_at(ledger.acknowledged());
        REQUIRE(batch->number == in_flight->number);
        REQUIRE(batch->rows == in_flight->rows);
        for (std::string_view rest = batch->rows; !rest.empty();) {
            const Series series = take_series(rest);
            unsent[{std::string(series.labels.service), DayCursor(series.days).day()}] -=
                total_of(series).requests;
        }
        ledger.acknowledge(batch->number);
        in_flight = ledger.batch_at(ledger.acknowledged());
    };
    for (int step = 0; step < 20'000; ++step) {
        const bool outage = step / 1000 % 3 == 0;
        const std::pair row{std::string(1 + (random() % 150), 's'), static_cast<Day>(random() % 2)};
        ++(add_request(ledger, row.first, row.second) ? unsent[row] : refusals);
        if (random() % 20 == 0) {
            ledger.seal();
            in_flight = in_flight ? in_flight : ledger.batch_at(ledger.acknowledged());
        }
        if (!outage && in_flight && random() % 5 == 0) {
            deliver();
        }
    }
    ledger.seal();
    for (in_flight = ledger.batch_at(ledger.acknowledged()); in_flight;) {
        deliver();
    }
    CHECK(refusals > 0);
    CHECK(ledger.used() == 0);
    CHECK(std::ranges::all_of(unsent, [](const auto& row) { return row.second == 0; }));
}

TEST_CASE("a full ledger still counts in a row that is open") {
    const auto memory = std::make_unique<Survivors>();
    Ledger ledger(memory->ledger);
    std::uint64_t rows = 0;
    while (add_request(ledger, std::to_string(rows))) {
        ++rows;
    }
    REQUIRE(ledger.is_nearly_full());
    CHECK_FALSE(ledger.has_open_row(row_for(ledger, std::to_string(rows))));
    for (std::uint64_t row = 0; row < rows; ++row) {
        REQUIRE(ledger.has_open_row(row_for(ledger, std::to_string(row))));
    }
    CHECK(add_request(ledger, "0"));

    ledger.seal();
    CHECK_FALSE(ledger.has_open_row(row_for(ledger, "0")));
    CHECK_FALSE(add_request(ledger, "0"));
    send_all(ledger, *memory);
    CHECK(memory->taken[memory->current].counts.requests == rows + 1);
}

TEST_CASE("a process that is killed inside the ledger loses nothing and repeats nothing") {
    void* mapped =
        mmap(nullptr, sizeof(Survivors), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    Survivors& survivors = *new (mapped) Survivors{};
    Ledger ledger(survivors.ledger);
    for (unsigned round = 0; round < 200; ++round) {
        const std::uint64_t before = survivors.served;
        const pid_t child = fork();
        REQUIRE(child >= 0);
        if (child == 0) {
            alarm(10);
            for (std::mt19937 random(round);;) {
                survivors.served += add_request(ledger, std::string(1 + (random() % 9), 's'));
                if (random() % 8 == 0) {
                    send_all(ledger, survivors);
                }
            }
        }
        while (survivors.served == before) {
            usleep(50);
        }
        kill(child, SIGKILL);
        waitpid(child, nullptr, 0);
        send_all(ledger, survivors);
        // The request in hand may have been counted, and not served.
        const Counts billed = survivors.taken[survivors.current].counts;
        REQUIRE(billed.requests - survivors.served <= 1);
        REQUIRE(billed.units == 3 * billed.requests);
        survivors.served = billed.requests;
    }
    munmap(mapped, sizeof(Survivors));
}

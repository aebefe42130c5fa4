#include "control_plane/docs/fetcher.hpp"

#include <fmt/format.h>

#include "control_plane/docs/document_files.hpp"
#include "control_plane/net/http_url.hpp"
#include "control_plane/system/log.hpp"

namespace headgate::docs {
namespace {

constexpr std::size_t most_fetches_at_once = 32;
// The rest are kept for new and changed services, which services that hang must not hold up.
constexpr std::size_t most_repeats_at_once = 24;
constexpr int longest_chain_of_files = 16;

class Permit {
public:
    explicit Permit(std::counting_semaphore<>& semaphore) : semaphore_(semaphore) {
        semaphore_.acquire();
    }
    ~Permit() { semaphore_.release(); }
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;

private:
    std::counting_semaphore<>& semaphore_;
};

}  // namespace

Fetcher::Fetcher(Loop& loop, Task changed)
    : loop_(loop),
      changed_(std::move(changed)),
      timer_(loop, [this] { start_due(); }),
      workers_(loop, most_fetches_at_once) {}

void Fetcher::follow(const std::map<std::string, Source>& sources, FetchRules rules,
                     Millis refresh) {
    rules_ = std::move(rules);
    refresh_ = refresh;
    collection_.follow(sources);
    timer_.after(0);
}

void Fetcher::refresh_all() {
    collection_.refresh_all();
    timer_.after(0);
}

void Fetcher::start_due() {
    while (workers_.busy() < most_fetches_at_once) {
        const bool may_repeat = workers_.busy() < most_repeats_at_once;
        auto job = collection_.take_due(may_repeat ? loop_.now() : 0);
        if (!job) {
            if (const auto due = collection_.next_due(); due && may_repeat) {
                timer_.after(std::max<Millis>(*due - loop_.now(), 0));
            }
            return;
        }
        workers_.run([this, job = std::move(*job), rules = rules_](
                         const std::stop_token& stop) { return attempt(job, rules, stop); },
                     [](std::future<Task> conclusion) { conclusion.get()(); });
    }
}

// On a worker's thread. No permit is held while a service is waited for, so a document is read
// again for each further step of references to files.
Copy Fetcher::fetch_copy(const Collection::Job& job, const FetchRules& rules,
                         const std::stop_token& stop) {
    DocumentFiles fetched(rules, stop);
    for (const std::string& url : job.urls) {
        fetched.fetch_required(url);
    }
    const std::string roots = fmt::format("{}", fmt::join(job.urls, " "));
    if (job.previous.digest.starts_with(roots + '\n')) {
        fetched.fetch_referred(job.previous.files);
        fetched.fetch_referred(job.previous.missing);
    }
    const auto digest = [&] { return roots + '\n' + fetched.digest(); };
    if (digest() == job.previous.digest) {
        return job.previous;
    }
    for (int step = 0; step < longest_chain_of_files; ++step) {
        Copy copy;
        openapi::Description description;
        if (const Permit permit(conversions_); !stop.stop_requested()) {
            description = openapi::describe(job.service, job.urls, fetched.files(), copy.missing);
        }
        if (fetched.fetch_referred(copy.missing)) {
            continue;
        }
        for (const std::string& url : copy.missing) {
            const FetchFailure& failure = fetched.failures().at(url);
            const std::string detail = fmt::format("{}: {}", url, failure.what());
            if (job.previous.files.contains(url)) {  // a whole copy is better, though stale
                throw FetchFailure(failure.cause, detail);
            }
            if (&url == &*copy.missing.begin()) {
                description.warnings.push_back("a file was not fetched: " + detail);
            }
        }
        for (const auto& [url, file] : fetched.files()) {
            copy.files.insert(url);
        }
        copy.digest = digest();
        copy.description = std::make_shared<openapi::Description>(std::move(description));
        return copy;
    }
    throw FetchFailure("too_large", fmt::format("the document's files refer to each other more "
                                                "than {} deep",
                                                longest_chain_of_files));
}

Task Fetcher::attempt(const Collection::Job& job, FetchRules rules, const std::stop_token& stop) {
    Failure failure;
    try {
        for (const std::string& instance : job.instances) {
            rules.hosts.push_back(parse_service_uri(instance).host);
        }
        const Copy copy = fetch_copy(job, rules, stop);
        if (stop.stop_requested()) {
            return [] {};
        }
        return [this, job, copy] { on_success(job, copy); };
    } catch (const FetchFailure& error) {
        failure = {error.cause, error.what()};
    } catch (const std::exception& error) {
        failure = {"invalid", error.what()};
    }
    return [this, job, failure] { on_failure(job, failure); };
}

void Fetcher::on_success(const Collection::Job& job, const Copy& copy) {
    ++successes_;
    if (collection_.succeed(job, copy, loop_.now(), refresh_)) {
        logging::info("service \"{}\": its OpenAPI document was fetched", job.service);
        changed_();
    }
    start_due();
}

void Fetcher::on_failure(const Collection::Job& job, const Failure& failure) {
    ++failures_;
    if (collection_.fail(job, failure, loop_.now(), refresh_)) {
        logging::warning("service \"{}\": its OpenAPI document was not fetched: {}", job.service,
                         failure.detail);
        changed_();
    }
    start_due();
}

}  // namespace headgate::docs

#include "control_plane/consumers/key_log.hpp"

#include "shared/callers/records.hpp"

namespace headgate {

void log_step(Store& store, std::string_view step, const redis::Words& subjects) {
    constexpr const char* entries_kept = "10000";
    const std::string log = key_log(store.names());
    std::vector<Store::Call> calls;
    for (const std::string& subject : subjects) {
        calls.push_back(
            {log, {"XADD", log, "MAXLEN", "~", entries_kept, "*", std::string(step), subject}});
    }
    store.run_all(std::move(calls));
}

}  // namespace headgate

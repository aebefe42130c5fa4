#include <fstream>
#include <thread>

#include <nlohmann/json.hpp>

#include "control_plane/backup/archive.hpp"
#include "control_plane/client/actions.hpp"
#include "control_plane/client/interruption.hpp"
#include "control_plane/client/progress.hpp"
#include "control_plane/text/calendar.hpp"

namespace headgate::actions {
namespace {

constexpr int most_block_tries = 10;
constexpr const char* unfinished_restore = "the restore stopped part of the way, so run it again";

backup::Summary check_archive(std::istream& file, const std::string& name) {
    try {
        return backup::read_archive(file, [](const std::string&) {});
    } catch (const InvalidInput& error) {
        throw InvalidInput("{}: {}", name, error.what());
    }
}

void print_summary(const Session& session, const backup::Summary& summary, std::string_view deed) {
    const std::string created = format_time(summary.created);
    if (session.json) {
        fmt::print("{}\n", json_text({{"createdAt", created},
                                      {"keys", summary.keys},
                                      {"consumers", summary.consumers},
                                      {"services", summary.services}}));
    } else {
        fmt::print("{} as of {}. Keys: {}, consumers: {}, services: {}\n", deed, created,
                   summary.keys, summary.consumers, summary.services);
    }
}

void download_archive(const Session& session, DraftFile& draft) {
    Progress progress;
    std::size_t size = 0;
    session.admin.stream("/internal/backup", {}, [&](std::string_view bytes) {
        draft.append(bytes);
        size += bytes.size();
        progress.show(fmt::format("Backing up: {:.1f} MB", static_cast<double>(size) / 1e6));
    });
}

// Returns the services that were refused. A restore outlasts a stall of Redis.
Json send_block(const Session& session, const std::string& path, const std::string& block) {
    for (int tries = 1;; ++tries) {
        const auto reply =
            session.admin.exchange("PUT", path, {}, block, "application/octet-stream");
        if (reply.status == 200) {
            return parse_json(reply.body).at("refused");
        }
        if (reply.status != 503 || tries == most_block_tries) {
            throw std::runtime_error(cause_of(reply));
        }
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
}

Json upload_archive(const Session& session, const std::string& path, std::istream& file,
                    std::streamoff size) {
    Progress progress;
    Json refused = Json::array();
    progress.show("Restoring: 0%");
    backup::read_archive(file, [&](const std::string& block) {
        std::ranges::copy(send_block(session, path, block), std::back_inserter(refused));
        progress.show(fmt::format("Restoring: {}%", 100 * std::streamoff(file.tellg()) / size));
    });
    session.admin.send("POST", path + "/finish", nullptr);
    progress.show("Restoring: 100%");
    return refused;
}

}  // namespace

// An earlier backup of that name stays until the new one has been read back whole.
void back_up(const Session& session, const std::string& file) {
    if (file == "-" || (std::filesystem::exists(std::filesystem::symlink_status(file)) &&
                        !is_regular_file(std::filesystem::symlink_status(file)))) {
        throw InvalidInput("{} is not a regular file", file);
    }
    if (std::ifstream earlier(file, std::ios::binary); !backup::starts_as_archive(earlier)) {
        throw InvalidInput("{} exists and is no backup; name the file to write the backup to",
                           file);
    }
    DraftFile draft(file, 0600);
    const backup::Summary summary = [&] {
        const OnInterruption interruption("the backup was stopped, and nothing is saved",
                                          draft.path());
        download_archive(session, draft);
        std::ifstream written(draft.path(), std::ios::binary);
        return check_archive(written, file);
    }();
    draft.commit();
    print_summary(session, summary, "Saved " + file);
}

void restore(const Session& session, const std::string& file, bool force) {
    if (std::filesystem::exists(file) && !std::filesystem::is_regular_file(file)) {
        throw InvalidInput("{} is not a regular file, and a backup has to be read twice", file);
    }
    std::ifstream archive(file, std::ios::binary | std::ios::ate);
    if (!archive) {
        throw_system_error("read", file);
    }
    const std::streamoff size = archive.tellg();
    const backup::Summary summary = check_archive(archive.seekg(0), file);
    const Json begun = parse_json(
        session.admin.send("POST", "/internal/restore",
                           {{"createdAt", format_time(summary.created)}, {"force", force}}));
    Json refused;
    try {
        const OnInterruption interruption(unfinished_restore);
        refused = upload_archive(session, "/internal/restore/" + Field(begun)["id"].text(),
                                 archive.seekg(0), size);
    } catch (const std::exception& error) {
        throw std::runtime_error(fmt::format("{}: {}", unfinished_restore, error.what()));
    }
    print_summary(session, summary, "Restored " + file);
    for (const Json& refusal : refused) {
        fmt::print(stderr, "The service {} was refused: {}\n", json_text(refusal.at("service")),
                   Field(refusal)["detail"].text());
    }
    if (!refused.empty()) {
        throw InvalidInput("{}: some services were refused; all else is in force", file);
    }
}

}  // namespace headgate::actions

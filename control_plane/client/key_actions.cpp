#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "control_plane/client/actions.hpp"
#include "control_plane/client/exported_terms.hpp"
#include "control_plane/client/listing.hpp"
#include "control_plane/client/table.hpp"
#include "control_plane/consumers/key_file.hpp"
#include "control_plane/text/calendar.hpp"
#include "shared/callers/names.hpp"
#include "shared/callers/records.hpp"
#include "shared/routing/path.hpp"

namespace headgate::actions {
namespace {

constexpr std::size_t keys_per_request = 1000;

// Whoever has found a leaked key knows the key, and not its id.
std::string key_path(const std::string& id_or_key) {
    try {
        return "/internal/key/" +
               (looks_issued(id_or_key) ? short_digest(id_or_key) : parse_key_id(id_or_key));
    } catch (const InvalidInput& error) {
        throw InvalidInput("{}; `headgate keys list --consumer NAME` shows it", error.what());
    }
}

Json expiry_members(const std::string& when) {
    if (when.empty() || when == "never") {
        return {{"expiresAt", nullptr}};
    }
    if (when == "now") {
        return {{"expiresIn", "1ms"}};  // by the gateway's clock
    }
    const bool is_duration = when.find('-') == std::string::npos;
    try {
        is_duration ? parse_duration(when) : parse_time(when);
    } catch (const InvalidInput&) {
        throw InvalidInput(
            "\"{}\" is no expiry: write a duration such as 30d, a date such as "
            "2027-01-31, or a time with its zone such as 2027-01-31T09:30:00Z",
            when);
    }
    return {{is_duration ? "expiresIn" : "expiresAt", when}};
}

Json key_members_for(const Options& options) {
    Json members = Json::object();
    for (const auto& [name, text] : options) {
        Json& value = members[name];
        if (text != "none" && name == "scopes") {
            value = Json::array();
            routing::for_each_piece(text, ", ", [&](auto scope) { value.push_back(scope); });
        } else if (text != "none") {
            value = text;
        }
    }
    return members;
}

std::vector<Column> key_table_columns() {
    return {{"ID", "id"},         {"CONSUMER", "consumer"}, {"PLAN", "plan"},
            {"STATUS", "status"}, {"CREATED", "createdAt"}, {"EXPIRES", "expiresAt"},
            {"SCOPES", "scopes"}, {"LABEL", "label"}};
}

Json key_row(Json key) {
    const auto scopes = key.value("scopes", std::vector<std::string>{});
    key["scopes"] = scopes.empty() ? Json() : Json(fmt::to_string(fmt::join(scopes, ",")));
    return key;
}

void print_key(const Session& session, const std::string& reply) {
    session.json ? fmt::print("{}", reply)
                 : print_table(Json::array({key_row(parse_json(reply))}), key_table_columns());
}

KeyFile read_key_file(const std::string& file) {
    try {
        return parse_key_file(read_file(file == "-" ? "/dev/stdin" : file), wall_clock());
    } catch (const InvalidInput& error) {
        throw InvalidInput("{}: {}; nothing was imported", file, error.what());
    }
}

}  // namespace

void issue_key(const Session& session, const std::string& consumer, const std::string& plan,
               const std::string& when, const Options& options) {
    Json body = expiry_members(when);
    body.update(key_members_for(options));
    body.update({{"consumer", consumer}, {"plan", plan.empty() ? Json() : Json(plan)}});
    const std::string reply = session.admin.send("POST", "/internal/key", body);
    print_key(session, reply);
    if (!session.json) {
        fmt::print("\nThe key, which cannot be shown again:\n{}\n",
                   parse_json(reply).value("key", ""));
    }
}

void edit_key(const Session& session, const std::string& id, const Options& options) {
    if (options.empty()) {
        throw InvalidInput("give --label or --scopes");
    }
    print_key(session, session.admin.send("PATCH", key_path(id), key_members_for(options)));
}

void expire_key(const Session& session, const std::string& id, const std::string& when) {
    print_key(session, session.admin.send("PATCH", key_path(id), expiry_members(when)));
}

void revoke_key(const Session& session, const std::string& id) {
    session.admin.send("DELETE", key_path(id), nullptr);
    print_key(session, session.admin.get(key_path(id)));
}

void list_keys(const Session& session, const std::string& consumer) {
    print_listing(session, {"/internal/key", "keys", consumer}, key_table_columns(), key_row);
}

// Nothing is written before all is read, so that a failure leaves no half of a backup.
void export_keys(const Session& session, const std::string& file) {
    const bool to_file = !file.empty() && file != "-";
    if (to_file && std::filesystem::exists(file) &&
        !is_regular_file(std::filesystem::symlink_status(file))) {
        throw InvalidInput("{} is not a regular file; leave it out to use standard output", file);
    }
    LongText lines;
    std::size_t count = 0;
    std::vector<std::string> consumers;  // keys are listed in their order
    for_each_item(session, {"/internal/key", "keys", ""}, [&](Json& key) {
        key.erase("status");
        if (consumers.empty() || key.at("consumer") != consumers.back()) {
            consumers.push_back(key.value("consumer", ""));
        }
        lines.append(key.dump() + '\n');
        ++count;
    });
    const std::string heading = export_heading(count, read_terms_to_export(session, consumers));
    const auto write_all = [&](const auto& write) {
        write(heading + '\n');
        lines.for_each_piece(write);
    };
    if (!to_file) {
        write_all([](std::string_view text) { fmt::print("{}", text); });
        return;
    }
    DraftFile draft(std::filesystem::absolute(file), 0600);
    write_all([&](std::string_view text) { draft.append(text); });
    draft.commit();
    fmt::print("{}\n", session.json ? Json{{"exported", count}}.dump()
                                    : fmt::format("{} exported to {}", count, file));
}

// Only the keys' hashes are sent.
void import_keys(const Session& session, const std::string& file) {
    const auto [terms, keys, ignored_columns] = read_key_file(file);
    restore_terms(session, terms);
    std::int64_t added = 0;
    std::int64_t known = 0;
    Json refused = Json::array();
    for (std::size_t first = 0; first < keys.size(); first += keys_per_request) {
        Json body;
        for (std::size_t i = first; i < std::min(first + keys_per_request, keys.size()); ++i) {
            body["keys"].push_back(key_json(keys[i].key));
        }
        const Json result = parse_json(session.admin.send("POST", "/internal/key/import", body));
        added += result.value("added", 0);
        known += result.value("known", 0);
        for (const Json& refusal : result.at("refused")) {
            const KeyInFile& key = keys.at(first + refusal.at("index").get<std::size_t>());
            refused.push_back({{"line", key.line}, {"detail", refusal.at("detail")}});
        }
    }
    if (session.json) {
        Json result{{"added", added}, {"known", known}, {"refused", refused}};
        if (!ignored_columns.empty()) {
            result["ignoredColumns"] = ignored_columns;
        }
        fmt::print("{}\n", json_text(result));
    } else {
        fmt::print("{} added, {} already known, {} refused\n", added, known, refused.size());
        if (!ignored_columns.empty()) {
            fmt::print("Ignored columns: {}\n", json_text(ignored_columns));
        }
    }
    if (!refused.empty()) {
        if (!session.json) {
            print_table(refused, {{"LINE", "line"}, {"REFUSED BECAUSE", "detail"}});
        }
        throw InvalidInput("{}: some keys were refused; the others are in force", file);
    }
}

}  // namespace headgate::actions

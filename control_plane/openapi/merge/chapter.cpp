#include "control_plane/openapi/merge/chapter.hpp"

#include <deque>

#include <fmt/core.h>

#include "control_plane/openapi/convert/urls.hpp"
#include "control_plane/openapi/merge/gateway_parts.hpp"
#include "control_plane/openapi/tree/read.hpp"
#include "shared/routing/path.hpp"

namespace headgate::openapi {
namespace {

// Each is a copy of the operation, so routes must not be able to multiply a document at will.
constexpr std::size_t most_placements = 8;

using Renames = std::map<std::string, std::string, std::less<>>;

Renames renamed_variables(const Operation& operation, const Placement& placement) {
    const auto& own = operation.path.variables;
    const auto& published = placement.path.variables;
    Renames renames;
    for (std::size_t i = 0; i < own.size(); ++i) {
        renames.emplace(own[i], published[published.size() - own.size() + i]);
    }
    return renames;
}

// In the runtime expressions that links and callbacks hold. `text` is JSON.
std::string with_renamed_variables(std::string_view text, const Renames& renames) {
    constexpr std::string_view marker = "$request.path.";
    std::string result;
    for (std::size_t at = 0; (at = text.find(marker)) != std::string_view::npos;) {
        result += text.substr(0, at + marker.size());
        text.remove_prefix(at + marker.size());
        if (const auto found = renames.find(text.substr(0, text.find_first_of("}\"\\")));
            found != renames.end()) {
            const std::string quoted = Json(found->second).dump();
            result += quoted.substr(1, quoted.size() - 2);
            text.remove_prefix(found->first.size());
        }
    }
    return result.append(text);
}

void declare_variables(Json& object, const Placement& placement, const Renames& renames) {
    const auto& variables = placement.path.variables;
    if (variables.empty()) {
        return;
    }
    Json parameters = Json::array();
    for (std::size_t i = 0; i < variables.size() - renames.size(); ++i) {
        parameters.push_back(plain_path_parameter(variables[i]));
    }
    for (Json& parameter : object["parameters"]) {
        if (field(parameter, "in") == "path") {
            parameter["name"] = renames.at(text_of(parameter["name"]));
        }
        parameters.push_back(std::move(parameter));
    }
    object["parameters"] = std::move(parameters);
}

// An operation's id, and those of its callbacks, may stand only once in a document.
void forget_ids(Json& operation) {
    operation.erase("operationId");
    if (!has(operation, "callbacks")) {
        return;
    }
    for (Json& callback : operation["callbacks"]) {
        for (Json& item : callback) {
            for (Json& nested : item) {
                if (nested.is_object()) {
                    forget_ids(nested);
                }
            }
        }
    }
}

class ChapterWriter {
public:
    ChapterWriter(const Gateway& gateway, const std::string& name, const Service& service,
                  Placer& placer)
        : gateway_(gateway), description_(*service.description), placer_(placer) {
        chapter_.service = name;
        chapter_.source = &service;
        chapter_.warnings = description_.warnings;
        chapter_.loss = description_.loss;
    }

    void take_places() {
        for (const Operation& operation : description_.operations) {
            placements_.push_back(operation.is_repeat ? std::vector<Placement>()
                                                      : place(operation));
        }
    }

    // Once every service has taken its places.
    void write() {
        for (std::vector<Placement>& places : placements_) {
            for (Placement& placement : places) {
                placement.path = placer_.published(placement.path);
            }
        }
        for (std::size_t i = 0; i < placements_.size(); ++i) {
            for (const Placement& placement : placements_[i]) {
                write_operation(description_.operations[i], placement,
                                &placement == &placements_[i].front());
            }
        }
        for (const NamedPiece& webhook : description_.webhooks) {
            chapter_.webhooks.push_back({"", webhook.name, text_with_links(webhook.piece)});
        }
        write_tags();
        write_components();
    }

    // A failure, as when conversion took an operation past a limit, leaves this chapter empty. The
    // others must not suffer.
    void attempt(void (ChapterWriter::*step)()) {
        try {
            if (!has_failed_) {
                (this->*step)();
            }
        } catch (const std::exception& error) {
            const std::string cause =
                fmt::format("the document cannot be merged: {}", error.what());
            chapter_ = {chapter_.service, chapter_.source, {}, {}, {}, {}, 0, {cause}, cause};
            has_failed_ = true;
        }
    }

    Chapter finish() && { return std::move(chapter_); }

private:
    // Says it of the first operation only.
    void warn_once(std::string_view problem, const Operation& operation, const PathTemplate& base) {
        if (problems_.insert(problem).second) {
            chapter_.warnings.push_back(
                fmt::format("{}, such as {} {}", problem, routing::parse_method(operation.method),
                            Json(base.text() + operation.path.text()).dump()));
        }
    }

    // A service that knows of the gateway, as FastAPI does by its root_path, names a server whose
    // path starts with what a route strips.
    [[nodiscard]] std::vector<Placement> find(std::string_view method, const BasePath& base,
                                              const PathTemplate& path) const {
        const std::string& service = chapter_.service;
        if (const auto rest =
                base.is_received ? std::nullopt : placer_.without_prefix(service, base.path)) {
            if (auto found = placer_.find(service, method, rest->followed_by(path));
                !found.empty()) {
                return found;
            }
        }
        return placer_.find(service, method, without_context(base.path.followed_by(path)));
    }

    // The gateway adds the context path. A document may name it, or count its paths from there.
    [[nodiscard]] PathTemplate without_context(PathTemplate path) const {
        const std::string whole = path.shape();
        std::size_t longest = 0;
        for (const std::string& context : chapter_.source->context_paths) {
            longest = routing::is_within(whole, context) ? context.size() : longest;
        }
        path.literals.front().erase(0, longest);
        if (longest == whole.size()) {
            path.literals.front() = "/";
        }
        return path;
    }

    std::vector<Placement> place(const Operation& operation) {
        for (const BasePath& server : operation.base_paths) {
            const PathTemplate& base = server.path;
            std::vector<Placement> found = find(operation.method, server, operation.path);
            if (found.size() > most_placements) {
                warn_once("operations have more paths than are shown", operation, base);
                found.resize(most_placements);
            }
            std::vector<Placement> taken;
            for (Placement& placement : found) {
                if (placer_.take(placement, operation.method)) {
                    taken.push_back(std::move(placement));
                } else {
                    warn_once("operations repeat an earlier method and path", operation, base);
                }
            }
            if (!found.empty()) {
                return taken;
            }
        }
        ++chapter_.unrouted;
        warn_once("operations are left out as no route reaches them", operation,
                  operation.base_paths.front().path);
        return {};
    }

    void write_operation(const Operation& operation, const Placement& placement, bool is_first) {
        const Renames renames = renamed_variables(operation, placement);
        Json object = read_json(with_renamed_variables(operation.piece.json, renames));
        declare_variables(object, placement, renames);
        if (!is_first) {
            forget_ids(object);
        }
        if (operation.piece.has_links) {
            aim_links(object);
        }
        add_gateway_terms(object, gateway_, *placement.route, chapter_.source->is_failing);
        chapter_.operations.push_back(
            {placement.path.text(), operation.method, into_text(std::move(object))});
    }

    // False if the link's operation is not published.
    bool aim(Json& link) const {
        const Json& target = field(link, link_target_key);
        const auto position = target.is_number_unsigned() ? target.get<std::size_t>() : SIZE_MAX;
        if (position >= placements_.size() || placements_[position].empty()) {
            return false;
        }
        const Operation& operation = description_.operations[position];
        const Placement& placement = placements_[position].front();
        link.erase(link_target_key);
        if (has(link, "operationId")) {
            link["operationId"] = operation.id;
        } else if (has(link, "operationRef")) {
            link["operationRef"] =
                fmt::format("#/paths/{}/{}", pointer_step(placement.path.text()), operation.method);
        }
        const Renames renames = renamed_variables(operation, placement);
        Json parameters;
        for (const auto& [name, value] : members(field(link, "parameters"))) {
            const std::string place = name.starts_with("path.") ? "path." : "";
            const auto found = renames.find(name.substr(place.size()));
            parameters[found == renames.end() ? name : place + found->second] = value;
        }
        if (!parameters.is_null()) {
            link["parameters"] = std::move(parameters);
        }
        return true;
    }

    // Aims every link below `value`, and removes those that lead nowhere.
    void aim_links(Json& value) const {
        if (!value.is_structured()) {
            return;
        }
        const auto& links = members(field(value, "links"));
        if (!links.empty() && has(links.front().second, link_target_key)) {
            Json live = Json::object();
            for (auto& [name, link] : value["links"].get_ref<Json::object_t&>()) {
                if (aim(link)) {
                    live[name] = std::move(link);
                }
            }
            value["links"] = std::move(live);
        }
        for (Json& part : value) {
            aim_links(part);
        }
    }

    [[nodiscard]] std::string text_with_links(const Piece& piece) const {
        if (!piece.has_links) {
            return piece.json;
        }
        Json value = Json::parse(piece.json);
        aim_links(value);
        return value.dump();
    }

    // A tag goes with its operations. One that never had any is a page of prose, and stays.
    void write_tags() {
        MemberList<std::string, bool> is_shown;
        for (std::size_t i = 0; i < placements_.size(); ++i) {
            for (const std::string& tag : description_.operations[i].tags) {
                is_shown[tag] |= !placements_[i].empty();
            }
        }
        std::set<std::string> written{chapter_.service};
        for (const NamedPiece& tag : description_.tags) {
            if (is_shown.emplace(tag.name, true).first->second && written.insert(tag.name).second) {
                chapter_.tags.push_back({"", tag.name, tag.piece.json});
            }
        }
        for (const auto& [tag, shown] : is_shown) {
            if (shown && written.insert(tag).second) {
                chapter_.tags.push_back({"", tag, Json::object({{"name", tag}}).dump()});
            }
        }
    }

    void mark(std::vector<std::size_t> pending, std::vector<bool>& marked) const {
        while (!pending.empty()) {
            const std::size_t position = pending.back();
            pending.pop_back();
            if (!marked[position]) {
                marked[position] = true;
                const auto& uses = description_.components[position].piece.uses;
                pending.insert(pending.end(), uses.begin(), uses.end());
            }
        }
    }

    // All but those that serve only unrouted operations, which are the service's own business.
    [[nodiscard]] std::vector<bool> components_to_show() const {
        std::vector<bool> serves_unrouted(description_.components.size());
        std::vector<bool> is_shown(description_.components.size());
        for (std::size_t i = 0; i < placements_.size(); ++i) {
            mark(description_.operations[i].piece.uses,
                 placements_[i].empty() ? serves_unrouted : is_shown);
        }
        for (const auto* pieces : {&description_.webhooks, &description_.tags}) {
            for (const NamedPiece& named : *pieces) {
                mark(named.piece.uses, is_shown);
            }
        }
        for (std::size_t i = 0; i < is_shown.size(); ++i) {
            if (!serves_unrouted[i]) {
                mark({i}, is_shown);
            }
        }
        return is_shown;
    }

    // A login endpoint of the service itself is reached through the gateway too.
    void publish_endpoint(Json& holder, const char* key, std::string_view method) const {
        const std::string url = text_of(field(holder, key));
        if (url.starts_with('/') && !url.starts_with("//")) {
            const auto& operations = description_.operations;
            BasePath base = operations.empty() ? BasePath() : operations.front().base_paths.front();
            if (!url.starts_with(base.path.text() + '/')) {
                base = {};
            }
            const auto found = find(method, base, {{url.substr(base.path.text().size())}, {}});
            holder[key] = found.empty() ? url : as_uri(found.front().path.text());
        }
    }

    [[nodiscard]] std::string scheme_text(const Piece& piece) const {
        Json scheme = Json::parse(piece.json);
        publish_endpoint(scheme, "openIdConnectUrl", "get");
        if (has(scheme, "flows")) {
            for (Json& flow : scheme["flows"]) {
                publish_endpoint(flow, "authorizationUrl", "get");
                publish_endpoint(flow, "tokenUrl", "post");
                publish_endpoint(flow, "refreshUrl", "post");
            }
        }
        return scheme.dump();
    }

    void write_components() {
        const std::vector<bool> is_shown = components_to_show();
        for (std::size_t i = 0; i < is_shown.size(); ++i) {
            const auto& [section, name, piece] = description_.components[i];
            if (!is_shown[i]) {
                continue;
            }
            if (section == "securitySchemes") {
                chapter_.components.push_back({section, name, scheme_text(piece)});
            } else if (section != "links") {
                chapter_.components.push_back({section, name, text_with_links(piece)});
            } else if (Json link = Json::parse(piece.json); aim(link)) {
                chapter_.components.push_back({section, name, link.dump()});
            }
        }
    }

    const Gateway& gateway_;
    const Description& description_;
    Placer& placer_;
    Chapter chapter_;
    std::vector<std::vector<Placement>> placements_;  // of each operation
    std::set<std::string_view> problems_;
    bool has_failed_ = false;
};

}  // namespace

std::vector<Chapter> write_chapters(const Gateway& gateway, const Services& services,
                                    std::string_view host) {
    Placer placer(services, host);
    std::deque<ChapterWriter> writers;
    for (const auto& [name, service] : services) {
        if (service.description) {
            writers.emplace_back(gateway, name, service, placer)
                .attempt(&ChapterWriter::take_places);
        }
    }
    std::vector<Chapter> chapters;
    for (; !writers.empty(); writers.pop_front()) {
        writers.front().attempt(&ChapterWriter::write);
        chapters.push_back(std::move(writers.front()).finish());
    }
    return chapters;
}

}  // namespace headgate::openapi

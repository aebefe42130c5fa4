#include "control_plane/openapi/merge/merge.hpp"

#include <span>

#include <fmt/format.h>

#include "control_plane/openapi/merge/chapter.hpp"
#include "control_plane/openapi/merge/gateway_parts.hpp"

namespace headgate::openapi {
namespace {

using Entries = std::vector<const Chapter::Entry*>;

void append_key(std::string& text, const std::string& key) {
    text.append(text.back() == '{' ? "" : ",").append(into_text(key)).append(":");
}

void append_object(std::string& text, const std::string& key, const Entries& entries) {
    append_key(text, key);
    text += '{';
    for (const Chapter::Entry* entry : entries) {
        append_key(text, entry->name);
        text += entry->json;
    }
    text += '}';
}

void append_groups(std::string& text, const std::string& key, const Entries& entries) {
    MemberList<std::string, Entries> groups;
    for (const Chapter::Entry* entry : entries) {
        groups[entry->group].push_back(entry);
    }
    append_key(text, key);
    text += '{';
    for (const auto& [name, group] : groups) {
        append_object(text, name, group);
    }
    text += '}';
}

Entries entries_of(std::span<const Chapter> chapters, std::vector<Chapter::Entry> Chapter::* part) {
    Entries entries;
    for (const Chapter& chapter : chapters) {
        for (const Chapter::Entry& entry : chapter.*part) {
            entries.push_back(&entry);
        }
    }
    return entries;
}

// It heads the service's other tags, and holds the operations that have none.
Json own_tag(const Chapter& chapter) {
    const Description& description = *chapter.source->description;
    Json tag = {{"name", chapter.service},
                {"description",
                 fmt::format("{} {}{}", description.title, description.version,
                             chapter.source->is_failing ? " (stale: may be out of date)" : "")}};
    if (chapter.source->is_failing) {
        tag["x-headgate-stale"] = true;
    }
    return tag;
}

void append_tags(std::string& text, std::span<const Chapter> chapters) {
    std::vector<std::string> tags;
    Json groups = Json::array();
    for (const Chapter& chapter : chapters) {
        tags.push_back(own_tag(chapter).dump());
        Json names = Json::array({chapter.service});
        for (const Chapter::Entry& tag : chapter.tags) {
            tags.push_back(tag.json);
            names.push_back(tag.name);
        }
        groups.push_back({{"name", chapter.service}, {"tags", std::move(names)}});
    }
    text += fmt::format(R"(,"tags":[{}],"x-tagGroups":{})", fmt::join(tags, ","), groups.dump());
}

std::string assemble(const Json& info, const Json& security, const Chapter& gateway,
                     std::span<const Chapter> chapters) {
    std::string text =
        fmt::format(R"({{"openapi":"3.1.0","info":{},"servers":[{{"url":"/"}}],"security":{})",
                    info.dump(), security.dump());
    append_tags(text, chapters);
    append_groups(text, "paths", entries_of(chapters, &Chapter::operations));
    if (const Entries webhooks = entries_of(chapters, &Chapter::webhooks); !webhooks.empty()) {
        append_object(text, "webhooks", webhooks);
    }
    Entries components = entries_of({&gateway, 1}, &Chapter::components);
    std::ranges::copy(entries_of(chapters, &Chapter::components), std::back_inserter(components));
    append_groups(text, "components", components);
    text += '}';
    return text;
}

Chapter gateway_chapter(const Gateway& gateway) {
    Chapter chapter;
    const Json components = gateway_components(gateway);
    for (const auto& [section, named] : members(components)) {
        for (const auto& [name, component] : members(named)) {
            chapter.components.push_back({section, name, component.dump()});
        }
    }
    return chapter;
}

// The cause is for the operator, and stays on the admin side.
std::string notices(const Services& services) {
    std::vector<std::string_view> stale;
    std::vector<std::string_view> missing;
    for (const auto& [name, service] : services) {
        if (service.is_failing) {
            (service.description ? stale : missing).push_back(name);
        }
    }
    std::string text;
    if (!stale.empty()) {
        text += fmt::format("\n**Stale**, shown as last seen: `{}`.\n", fmt::join(stale, "`, `"));
    }
    if (!missing.empty()) {
        text += fmt::format("\n**Not available** yet: `{}`.\n", fmt::join(missing, "`, `"));
    }
    return text;
}

Json service_info(const Chapter& chapter, const std::string& terms) {
    const Description& description = *chapter.source->description;
    return {{"title", description.title.empty() ? chapter.service : description.title},
            {"version", description.version},
            {"description", description.introduction +
                                (description.introduction.empty() ? "" : "\n\n---\n\n") + terms +
                                notices({{chapter.service, *chapter.source}})}};
}

}  // namespace

Merged merge(const Gateway& gateway, const Services& services, std::string_view host) {
    const std::vector<Chapter> chapters = write_chapters(gateway, services, host);
    const Chapter own = gateway_chapter(gateway);
    const Json security = default_security(gateway);
    const std::string terms = introduction(gateway);
    Merged merged;
    merged.json = assemble(
        {{"title", gateway.title}, {"version", "1"}, {"description", terms + notices(services)}},
        security, own, chapters);
    for (const Chapter& chapter : chapters) {
        merged.by_service[chapter.service] = {
            assemble(service_info(chapter, terms), security, own, {&chapter, 1}),
            chapter.operations.size(), chapter.unrouted, chapter.warnings, chapter.loss};
    }
    return merged;
}

}  // namespace headgate::openapi

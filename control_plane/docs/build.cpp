#include "control_plane/docs/build.hpp"

#include <algorithm>
#include <chrono>

#include "control_plane/docs/host_views.hpp"

namespace headgate::docs {
namespace {

// A service is reported as it is on the host that shows most of it.
void note_documents(openapi::Merged merged, Build& result) {
    result.bytes = std::max(result.bytes, merged.json.size());
    for (auto& [name, document] : merged.by_service) {
        std::string().swap(document.json);
        const auto known = result.by_service.find(name);
        if (known == result.by_service.end() || known->second.published < document.published) {
            result.by_service[name] = std::move(document);
        }
    }
}

void publish_all(const Inputs& inputs, ServedFolder& folder, Build& result) {
    const openapi::Services general = services_for_any_host(inputs.services);
    openapi::Merged merged = openapi::merge(inputs.gateway, general);
    folder.publish(inputs.gateway, name_of(inputs.access), general, merged);
    note_documents(std::move(merged), result);
    for (const auto& [description, view] : host_views(inputs.services)) {
        openapi::Services services = general;
        for (const std::string& name : view.services) {
            services.emplace(name, inputs.services.at(name));
        }
        merged = openapi::merge(inputs.gateway, services, view.host_keys.front());
        folder.publish_view(description, view.host_keys, inputs.gateway, services, merged);
        note_documents(std::move(merged), result);
    }
    folder.drop_other_views();
}

}  // namespace

Build build(const Inputs& inputs, ServedFolder& folder) {
    const auto start = std::chrono::steady_clock::now();
    Build result;
    try {
        publish_all(inputs, folder, result);
    } catch (const std::exception& error) {
        result.error = error.what();
    }
    result.duration =
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start)
            .count();
    return result;
}

}  // namespace headgate::docs

#include "control_plane/openapi/convert/groups.hpp"

#include <map>
#include <set>
#include <utility>

namespace headgate::openapi {
namespace {

using ComponentPositions = std::map<std::pair<std::string, std::string>, std::size_t>;

ComponentPositions positions_by_name(const Description& description) {
    ComponentPositions positions;
    for (const Component& component : description.components) {
        positions.emplace(std::pair(component.section, component.name), positions.size());
    }
    return positions;
}

std::string identity_of(const Operation& operation) {
    return operation.method + operation.base_paths.front().path.shape() + operation.path.shape();
}

}  // namespace

std::vector<const Component*> clashing_components(const Description& whole,
                                                  const Description& group) {
    const ComponentPositions positions = positions_by_name(group);
    std::vector<const Component*> avoided;
    bool any_differs = false;
    for (const Component& earlier : whole.components) {
        const auto found = positions.find({earlier.section, earlier.name});
        const bool is_shared = found != positions.end();
        const bool differs =
            is_shared && group.components[found->second].piece.json != earlier.piece.json;
        any_differs = any_differs || differs;
        if (differs || earlier.section != "securitySchemes") {  // which refer to nothing
            avoided.push_back(&earlier);
        }
    }
    return any_differs ? avoided : std::vector<const Component*>();
}

void append_group(Description& whole, Description group) {
    ComponentPositions positions = positions_by_name(whole);
    std::vector<std::size_t> moved_to;
    moved_to.reserve(group.components.size());
    for (const Component& component : group.components) {
        moved_to.push_back(
            positions.emplace(std::pair(component.section, component.name), positions.size())
                .first->second);
    }
    const auto append = [&](auto& list, auto& item) {
        for (std::size_t& used : item.piece.uses) {
            used = moved_to[used];
        }
        list.push_back(std::move(item));
    };
    for (std::size_t i = 0; i < moved_to.size(); ++i) {
        if (moved_to[i] == whole.components.size()) {
            append(whole.components, group.components[i]);
        }
    }
    std::set<std::string> identities;
    for (const Operation& operation : whole.operations) {
        identities.insert(identity_of(operation));
    }
    for (Operation& operation : group.operations) {
        operation.is_repeat = identities.contains(identity_of(operation));
        append(whole.operations, operation);
    }
    std::set<std::string> webhooks;
    for (const NamedPiece& webhook : whole.webhooks) {
        webhooks.insert(webhook.name);
    }
    for (NamedPiece& webhook : group.webhooks) {
        if (!webhooks.contains(webhook.name)) {
            append(whole.webhooks, webhook);
        }
    }
    for (NamedPiece& tag : group.tags) {
        append(whole.tags, tag);
    }
    whole.warnings.insert(whole.warnings.end(), group.warnings.begin(), group.warnings.end());
    whole.loss = whole.loss.empty() ? group.loss : whole.loss;
}

}  // namespace headgate::openapi

#include "control_plane/openapi/merge/shown_components.hpp"

namespace headgate::openapi {
namespace {

void mark_used(const Description& description, std::vector<std::size_t> pending,
               std::vector<bool>& marked) {
    while (!pending.empty()) {
        const std::size_t position = pending.back();
        pending.pop_back();
        if (!marked[position]) {
            marked[position] = true;
            const auto& uses = description.components[position].piece.uses;
            pending.insert(pending.end(), uses.begin(), uses.end());
        }
    }
}

}  // namespace

std::vector<bool> components_to_show(const Description& description, const Placements& placements) {
    std::vector<bool> serves_unrouted(description.components.size());
    std::vector<bool> is_shown(description.components.size());
    for (std::size_t i = 0; i < placements.size(); ++i) {
        mark_used(description, description.operations[i].piece.uses,
                  placements[i].empty() ? serves_unrouted : is_shown);
    }
    for (const auto* pieces : {&description.webhooks, &description.tags}) {
        for (const NamedPiece& named : *pieces) {
            mark_used(description, named.piece.uses, is_shown);
        }
    }
    for (std::size_t i = 0; i < is_shown.size(); ++i) {
        if (!serves_unrouted[i]) {
            mark_used(description, {i}, is_shown);
        }
    }
    return is_shown;
}

}  // namespace headgate::openapi

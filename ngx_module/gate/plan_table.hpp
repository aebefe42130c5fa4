#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ngx_module/config/config.hpp"
#include "ngx_module/limiter/limiter.hpp"

namespace headgate {

// One worker's view of the plans: their counters, and the ids by which keys name them.
class PlanTable {
public:
    using IdOf = std::function<std::uint64_t(std::string_view name)>;

    PlanTable(MainConfig& config, const Limiter& limiter, IdOf id_of);

    // Null if there is none such.
    [[nodiscard]] const PlanConfig* find(std::uint64_t id) const;

    // Takes these in place of the upstream config's earlier plans. Throws InvalidInput, and then
    // changes nothing.
    void reload(std::vector<Plan> plans);

    // Makes the counters of a plan, also of one that is in no table, as a route's is.
    void add_counters(PlanConfig& plan);

    // Whether any of them has ever had a limit on concurrency.
    [[nodiscard]] bool counts_slots() const { return counts_slots_; }

private:
    void index_plans();

    MainConfig& config_;
    const Limiter& limiter_;
    IdOf id_of_;
    std::unordered_map<std::uint64_t, const PlanConfig*> by_id_;
    bool counts_slots_ = false;

    // Open requests point at these. Only an operator changes a plan, so they are few.
    std::vector<std::vector<NamedCounter>> replaced_counters_;
};

}  // namespace headgate

#include "model/cluster/placement.h"

#include <algorithm>

namespace airlock {
namespace {

bool is_among(const NodeId& id, const std::vector<NodeId>& ids) {
  return std::ranges::find(ids, id) != ids.end();
}

bool can_restore(const NodeStatus& status, const Need& need) {
  const auto has = [](const std::vector<std::string>& all, const std::string& one) {
    return one.empty() || std::ranges::count(all, one) > 0;
  };
  return has(status.machines, need.machine) && has(status.runtimes, need.runtime);
}

auto merit(const Candidate& candidate, const Need& need) {
  const NodeStatus& status = *candidate.status;
  const auto room = static_cast<int64_t>(status.memory_capacity_mib - status.memory_admitted_mib);
  const auto stock = status.stock.find(need.stock);
  const bool is_stocked = stock != status.stock.end();
  return std::tuple(room >= static_cast<int64_t>(need.memory_mib), is_stocked && stock->second > 0,
                    is_stocked || is_among(*candidate.id, need.holders), room);
}

}  // namespace

std::string stock_of(const TemplateId& id, Size size) {
  return fmt::format("{} {}x{}", id.str(), size.vcpus, size.memory_mib);
}

Result<NodeId> place(std::span<const Candidate> candidates, const Need& need) {
  const Candidate* best = nullptr;
  decltype(merit(*best, need)) best_merit;
  bool any_differs = false;
  for (const Candidate& each : candidates) {
    if (is_among(*each.id, need.tried)) continue;
    if (need.only_holders && !is_among(*each.id, need.holders)) continue;
    if (!can_restore(*each.status, need)) {
      any_differs = true;
    } else if (const auto its = merit(each, need); best == nullptr || its > best_merit) {
      best = &each;
      best_merit = its;
    }
  }

  if (best != nullptr) {
    best->status->memory_admitted_mib += need.memory_mib;
    const auto stock = best->status->stock.find(need.stock);
    if (stock != best->status->stock.end() && stock->second > 0) --stock->second;
    return *best->id;
  }
  if (any_differs) {
    return fail(Code::conflict,
                "its memory needs the runtime {}{}, and no node that is ready has that; a "
                "paused sandbox can still be resumed without its memory, from the disk",
                need.runtime, need.machine.empty() ? "" : " and " + printable(need.machine));
  }
  return fail(Code::unavailable, "{}",
              need.only_holders ? "its state is not uploaded yet, and the node that has it is "
                                  "draining or out of reach"
                                : "no node is ready");
}

}  // namespace airlock

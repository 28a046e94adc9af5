#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/ids.h"
#include "model/machine.h"

namespace airlock {

// What a node says of itself.
struct NodeStatus {
  BackendChoice backend;
  std::optional<std::string> unready;  // Why it can start no sandbox, if it cannot.
  uint64_t memory_capacity_mib = 0;    // With overcommit.
  uint64_t memory_admitted_mib = 0;    // Of sandboxes; warm VMs give way to them.
  uint64_t sandboxes = 0;
  uint64_t warm_vms = 0;
  uint64_t pool_hits = 0;
  uint64_t pool_misses = 0;
  bool cgroup_limits = false;

  // It can restore memory that was taken on one of these machines, with one of these runtimes.
  std::vector<std::string> machines;
  std::vector<std::string> runtimes;
  // Its warm VMs, by Need::stock. A built-in template that it has booted is here even with none.
  std::map<std::string, uint64_t> stock;
};

// Adds a node to the sum over a cluster, whose isolation is its weakest node's.
void add_to(NodeStatus& sum, const NodeStatus& node);

json::object to_json(const NodeStatus& status);
Result<NodeStatus> parse_node_status(const json::object& object);

}  // namespace airlock

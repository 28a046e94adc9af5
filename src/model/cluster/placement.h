#pragma once

#include <span>

#include "model/cluster/node_status.h"
#include "model/templates/template.h"

namespace airlock {

// What a VM asks of its node.
struct Need {
  uint64_t memory_mib = 0;
  std::string stock;            // What a warm VM must have been made from, if one will do.
  std::vector<NodeId> holders;  // Of a copy of its checkpoint.
  bool only_holders = false;    // The checkpoint has not been uploaded.
  std::string machine;          // With `runtime`, what its memory needs. Empty: any.
  std::string runtime;
  std::vector<NodeId> tried;  // These have refused it.
};

// For a built-in template. Any other is known by the id of its checkpoint.
std::string stock_of(const TemplateId& id, Size size);

// A node that is open to new VMs.
struct Candidate {
  const NodeId* id = nullptr;
  NodeStatus* status = nullptr;
};

// Prefers room, then a warm VM, then a local copy, then the most room. A node that seems full is
// still tried, as its report may be old. The VM is then counted in the status of the chosen.
//   Code::conflict     no node can restore that memory
//   Code::unavailable  no node is to be had for now
Result<NodeId> place(std::span<const Candidate> candidates, const Need& need);

}  // namespace airlock

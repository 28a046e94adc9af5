#pragma once

#include "base/clock.h"
#include "model/cluster/node_status.h"

namespace airlock {

struct NodeRecord {
  NodeId id;
  std::string name;
  std::string address;
  std::string status;  // A NodeStatus, as JSON.
  int64_t beat = 0;    // Rises with each renewal of its lease.
  std::chrono::milliseconds lease{};
  WallTime seen_at;       // Only to be shown.
  bool draining = false;  // By the operator's wish, or its own.
  bool fenced = false;    // It gets no lease until it has ended all its VMs.
  bool lost = false;      // Its sandboxes have been given to others.
};

// What a node sends for a lease.
struct Renewal {
  std::string address;  // With no host, that which it is seen to have.
  NodeStatus status;
  bool starting = false;               // It answers no call yet.
  bool leaving = false;                // It asks to be drained.
  std::optional<int64_t> cleared_for;  // The `fence` for which it has ended all its VMs.
};

// Either a lease or a fence.
struct Grant {
  std::chrono::milliseconds lease{};
  std::optional<int64_t> fence;
  bool drained = false;  // It has asked to be, and nothing rests on it any longer.
};

}  // namespace airlock

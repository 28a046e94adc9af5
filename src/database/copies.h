#pragma once

#include "database/connection.h"
#include "model/ids.h"

// Queries on which nodes may have a checkpoint in their pools. A node is recorded before it takes
// or fetches one, and may have evicted it since. Call them inside a transaction.
namespace airlock::database {

struct Whereabouts {
  bool uploaded = false;
  std::vector<NodeId> holders;  // But for those that are lost.
  std::string machine;          // With `runtime`, what its memory needs, if that is known.
  std::string runtime;
};

// Code::not_found if there is no such checkpoint.
Result<Whereabouts> read_whereabouts(Connection& db, const CheckpointId& id);

// Does nothing if the checkpoint is being deleted.
Result<void> add_copy(Connection& db, const CheckpointId& id, const NodeId& node);
Result<void> erase_copy(Connection& db, const CheckpointId& id, const NodeId& node);
// Of checkpoints that are being deleted.
Result<std::vector<CheckpointId>> list_doomed_copies(Connection& db, const NodeId& node);
// Sandboxes that are to run elsewhere, and wait for the node to upload their state.
Result<size_t> count_moving_from(Connection& db, const NodeId& node);

struct Holder {
  NodeId id;
  std::string name;
  bool lost = false;
};

// The nodes of a cluster that may have any of the project's.
Result<std::vector<Holder>> list_holders(Connection& db, const ProjectId& project);

}  // namespace airlock::database

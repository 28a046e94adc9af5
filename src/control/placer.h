#pragma once

#include "control/fleet.h"
#include "database/copies.h"

namespace airlock::database {
class Database;
}

namespace airlock::control {

// A create or a resume that a node refuses goes on to another, up to this many in all.
inline constexpr size_t max_nodes_tried = 3;

inline bool means_node_is_full(const Error& error) {
  return error.code == Code::exhausted || error.code == Code::no_space;
}

// Chooses nodes. One that is chosen for a checkpoint may fetch it, and its key, from then on.
class Placer {
 public:
  Placer(std::shared_ptr<database::Database> database, Fleet& fleet)
      : database_(std::move(database)), fleet_(fleet) {}

  // For a new sandbox from the template's checkpoint, or else from a built-in template.
  Task<Result<NodeId>> for_template(Template source, std::vector<NodeId> tried) const;
  // Code::not_found if only a lost node has it.
  Task<Result<NodeId>> for_origin(node::Origin origin, Need need) const;
  // Has some node fetch it, as node::Service::prepare().
  Task<Result<void>> prepare(SandboxId id, node::Origin origin) const;

  Task<Result<database::Whereabouts>> whereabouts_of(CheckpointId id) const;

 private:
  std::shared_ptr<database::Database> database_;
  Fleet& fleet_;
};

}  // namespace airlock::control

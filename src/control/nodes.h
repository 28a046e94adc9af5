#pragma once

#include "base/task.h"
#include "control/options.h"
#include "model/cluster/node_record.h"

namespace airlock::database {
class Database;
}

namespace airlock::control {

struct NodeView {
  NodeRecord record;
  NodeStatus status;
  std::string_view state;  // ready, unready, draining, drained, silent or lost
  size_t waiting_uploads = 0;
};

// What the administrator does with the nodes of a cluster, by id or by name.
class Nodes {
 public:
  Nodes(std::shared_ptr<database::Database> database, Clock now)
      : database_(std::move(database)), now_(std::move(now)) {}

  Task<Result<std::vector<NodeView>>> list();
  // Returns at once. Its steward moves the sandboxes.
  Task<Result<void>> set_draining(std::string node, bool draining);
  // Watches it for as long as it takes to be lost, unless it is. Code::conflict if it renews.
  Task<Result<void>> remove(std::string node);

 private:
  std::shared_ptr<database::Database> database_;
  Clock now_;
};

}  // namespace airlock::control

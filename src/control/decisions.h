#pragma once

#include <map>
#include <memory>

#include "base/condition.h"
#include "control/fleet.h"

namespace airlock::database {
class Database;
}

namespace airlock::control {

// Moves what gateways have decided into the database and the metrics. A node gives each only once.
class Decisions {
 public:
  Decisions(std::shared_ptr<database::Database> database, Fleet& fleet)
      : database_(std::move(database)), fleet_(fleet) {}

  // All that the node holds. The gateway of `sandbox` is first asked for its latest.
  Task<Result<void>> store(NodeId node, std::optional<SandboxId> sandbox);

 private:
  std::shared_ptr<database::Database> database_;
  Fleet& fleet_;
  std::map<NodeId, Mutex> storing_;
};

}  // namespace airlock::control

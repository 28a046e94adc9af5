#pragma once

#include <memory>

#include "base/task.h"
#include "control/decisions.h"
#include "control/fleet.h"
#include "control/options.h"
#include "model/audit.h"
#include "model/sandbox.h"

namespace airlock::database {
class Connection;
class Database;
}  // namespace airlock::database

namespace airlock::control {

// Network policies, projects' ceilings, and the log of what gateways decide. A change is durable,
// and holds for open connections, by the time that its call returns.
class Networks {
 public:
  Networks(std::shared_ptr<database::Database> database, Fleet& fleet,
           std::shared_ptr<Decisions> decisions, Options options)
      : database_(std::move(database)),
        fleet_(fleet),
        decisions_(std::move(decisions)),
        options_(std::move(options)) {}

  const egress::Groups& groups() const { return options_.egress_groups; }

  // For a running or paused sandbox of the project. A rule beyond its ceiling is Code::forbidden.
  Task<Result<egress::Policy>> policy_of(ProjectId project, SandboxId id);
  Task<Result<void>> replace_policy(ProjectId project, SandboxId id, egress::Policy policy);

  // For the administrator. `project` is a name or an id.
  Task<Result<std::optional<egress::Policy>>> ceiling_of(std::string project);
  Task<Result<void>> set_ceiling(std::string project, std::optional<egress::Policy> ceiling);

  // Newest first. An ended sandbox's entries last as long as its record.
  Task<Result<std::vector<AuditEntry>>> audit(ProjectId project, AuditQuery query);

  // After a change of what their rights are made of. It goes on past a failure, and gives the
  // first.
  Task<Result<void>> enforce_stored(std::vector<Sandbox> sandboxes);

  // For its steward: tells the node of a sandbox's rights.
  Task<Result<void>> enforce_stored(NodeId node, SandboxId id, Epoch epoch);

 private:
  Task<Result<void>> enforce(NodeId node, SandboxId id, Epoch epoch, egress::Rights rights);

  std::shared_ptr<database::Database> database_;
  Fleet& fleet_;
  std::shared_ptr<Decisions> decisions_;
  Options options_;
};

// Checks a policy against its project's ceiling, and stores it with any warnings as events.
Result<void> take_on_policy(database::Connection& db, const Sandbox& sandbox,
                            const egress::Policy& policy, WallTime now);

}  // namespace airlock::control

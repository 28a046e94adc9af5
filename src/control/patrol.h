#pragma once

#include <memory>
#include <optional>

#include "control/networks.h"
#include "control/parts.h"
#include "control/schedule.h"
#include "control/secrets/lockdown.h"

namespace airlock::control {

// Finds the work that no caller asks for, and hands it to the reconciler: deadlines that have
// passed, and whatever the database and the node disagree on. It drives the schedule and the
// lockdown too.
class Patrol : public std::enable_shared_from_this<Patrol> {
 public:
  Patrol(const Parts& parts, std::shared_ptr<Networks> networks, Lockdown& lockdown);

  // Does one round of each kind, then goes on in the background.
  Task<Result<void>> start();
  Task<void> stop();

 private:
  using Round = Task<Result<void>> (Patrol::*)();
  static Task<void> repeat(std::shared_ptr<Patrol> self, Round round, Duration interval);

  Task<Result<void>> check_deadlines();
  Task<Result<void>> compare_with_node();
  Task<Result<void>> handle_stray(node::HeldSandbox stray);
  Task<Result<void>> store_decisions();
  Task<Result<void>> follow_schedule();
  Task<Result<void>> collect_checkpoints();
  Task<Result<void>> watch_keys();
  Task<Result<void>> prune();
  Task<Result<void>> expire_builds();

  std::shared_ptr<database::Database> database_;
  std::shared_ptr<Reconciler> reconciler_;
  std::shared_ptr<Captures> captures_;
  std::shared_ptr<Schedule> schedule_;
  std::shared_ptr<Networks> networks_;
  Lockdown& lockdown_;
  node::Service& node_;
  Options options_;

  std::optional<WallTime> last_tick_;
  size_t loops_ = 0;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

#pragma once

#include <functional>
#include <memory>
#include <set>

#include "base/condition.h"
#include "control/claims.h"
#include "control/fleet.h"
#include "control/options.h"
#include "database/database.h"
#include "model/sandbox.h"
#include "node/service.h"

namespace airlock::control {

struct Capture {
  Contents contents = Contents::full;
  Cause cause = Cause::manual;
  bool needs_healthy_guest = false;

  // Runs in the transaction that commits the checkpoint, on the sandbox as it stands by then, and
  // gives a line for its log. Without it, the checkpoint only becomes the head.
  std::function<Result<std::string>(database::Connection&, Sandbox&, const Checkpoint&)> then;
};

// Takes checkpoints, and removes those that nothing needs any longer.
class Captures : public std::enable_shared_from_this<Captures> {
 public:
  Captures(Executor executor, std::shared_ptr<database::Database> database, Fleet& fleet,
           std::shared_ptr<Claims> claims, Options options);

  // Is called when a checkpoint has come to a node, or gone from it.
  std::function<void(const NodeId&)> changed = [](const NodeId&) {};

  // Records the intent, has the node write it, and commits it. It goes on if it is cancelled.
  // Code::gone if the sandbox has been killed, paused or started anew meanwhile.
  Task<Result<Checkpoint>> take(Sandbox sandbox, Capture capture);

  // Marks those that nothing needs as being deleted.
  Task<Result<void>> doom_unused();
  // Removes those from a node's pool.
  Task<Result<void>> remove_doomed(NodeId node);
  // Sets aside the node's checkpoints that the database does not know.
  Task<Result<void>> set_strays_aside(NodeId node);

  // Takes no more, and waits for those that are under way.
  Task<void> stop();

 private:
  struct Job;
  static Task<void> run(std::shared_ptr<Captures> self, std::shared_ptr<Job> job);
  Task<Result<Checkpoint>> carry_out(const Job& job);

  Executor executor_;
  std::shared_ptr<database::Database> database_;
  Fleet& fleet_;
  std::shared_ptr<Claims> claims_;
  Options options_;

  std::set<CheckpointId> under_way_;
  bool stopped_ = false;
  Condition ended_;
};

}  // namespace airlock::control

#pragma once

#include <map>
#include <memory>

#include "control/captures.h"
#include "control/reconciler.h"

namespace airlock::control {

// What is done to running sandboxes as time passes: disk snapshots, full checkpoints, and the pause
// of those that are idle.
class Schedule : public std::enable_shared_from_this<Schedule> {
 public:
  Schedule(std::shared_ptr<database::Database> database, node::Service& node,
           std::shared_ptr<Captures> captures, std::shared_ptr<Reconciler> reconciler,
           Options options);

  // Starts what is due, and waits for none of it.
  Task<Result<void>> tick();

  // Waits for what has been started.
  Task<void> drain();

 private:
  struct Turns {
    Epoch epoch = 0;
    WallTime disk;
    WallTime full;
    WallTime doze;
    bool busy = false;
    std::string last_failure;

    WallTime next() const { return std::min(disk, full); }
  };
  using TurnsPtr = std::shared_ptr<Turns>;

  void follow(const std::vector<node::HeldSandbox>& held, WallTime now);
  static Task<void> take_turn(std::shared_ptr<Schedule> self, SandboxId id, TurnsPtr turns);
  Task<Result<void>> take_what_changed(const SandboxId& id, Turns& turns);

  std::shared_ptr<database::Database> database_;
  node::Service& node_;
  std::shared_ptr<Captures> captures_;
  std::shared_ptr<Reconciler> reconciler_;
  Options options_;

  std::map<SandboxId, TurnsPtr> turns_;
  size_t busy_ = 0;
  Condition ended_;
};

}  // namespace airlock::control

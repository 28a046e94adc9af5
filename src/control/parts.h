#pragma once

#include <functional>
#include <memory>

#include "control/captures.h"
#include "control/placer.h"
#include "control/reconciler.h"

namespace airlock::vault {
class Keyring;
}

namespace airlock::control {

class Uploads;

// What callers' calls, builds and the background work share.
struct Parts {
  std::shared_ptr<database::Database> database;
  Fleet& fleet;
  Placer placer;
  std::shared_ptr<Claims> claims;
  Options options;
  std::shared_ptr<Captures> captures;
  std::shared_ptr<Decisions> decisions;
  std::shared_ptr<Steps> steps;
  std::shared_ptr<Reconciler> reconciler;
  std::shared_ptr<vault::Keyring> keyring;
  std::shared_ptr<Uploads> uploads;
  bool closed = false;  // The server is stopping, so nothing new may begin to run.

  Task<Result<Sandbox>> find(const ProjectId& project, const SandboxId& id) const;

  // The sandbox once it is running or paused, and on its way to neither.
  Task<Result<Sandbox>> find_at_rest(const ProjectId& project, const SandboxId& id) const;

  // Gives it once it runs, if it does so or wakes on access.
  Task<Result<Sandbox>> wake(Sandbox sandbox) const;
  Task<Result<Sandbox>> find_awake(ProjectId project, SandboxId id) const;

  // Changes the record durably, and logs the line that `change` gives. A wish to run needs the key,
  // and room in the quota.
  using Change = std::function<Result<std::string>(database::Connection&, Sandbox&, WallTime)>;
  Task<Result<Sandbox>> amend(const ProjectId& project, const SandboxId& id, Change change) const;

  // Has the wish that was just recorded carried out, and says why if `is_met` is false after that.
  Task<Result<Sandbox>> fulfil(const Sandbox& wished,
                               std::function<bool(const Sandbox&)> is_met) const;

  // The head of a paused sandbox, or else a new checkpoint.
  Task<Result<CheckpointId>> present_of(const Sandbox& sandbox, Contents contents,
                                        Cause cause) const;

  // As node::Service::open(), on the node that the record named.
  Task<Result<std::unique_ptr<channel::Stream>>> open_guest(SandboxId id,
                                                            std::optional<NodeId> node,
                                                            node::Use use) const;

  // Pauses each that `list` gives, to wake on its next access, and ends those that are starting.
  using List = std::function<Result<std::vector<Sandbox>>(database::Connection&)>;
  Task<Result<void>> pause_each(List list, std::string reason) const;
};

}  // namespace airlock::control

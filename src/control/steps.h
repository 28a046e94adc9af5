#pragma once

#include <functional>
#include <memory>
#include <string>

#include "control/captures.h"
#include "control/decisions.h"
#include "control/placer.h"
#include "model/plan.h"

namespace airlock::control {

// A sandbox's record, if there is one.
using Outcome = Result<std::optional<Sandbox>>;

// For a sandbox whose VM is not to be found.
std::string why_missing(const Sandbox& sandbox);
// Whether a kill, another replica or the loss of its node has come between.
bool is_overtaken(const Sandbox& as_read, const Sandbox& latest);

// Carries out what plan() asks for. Each step gives the record as it has left it. One that fails
// takes back the wish where trying again is for the caller to decide.
class Steps {
 public:
  Steps(std::shared_ptr<database::Database> database, Fleet& fleet,
        std::shared_ptr<Captures> captures, std::shared_ptr<Decisions> decisions, Clock now);

  // `take_waiter` says whether the create still waits, and is called once the node has answered.
  Task<Outcome> start(const Sandbox& sandbox, std::function<bool()> take_waiter);

  // For the steps that only record a wish. `death` is the node's word, if the VM has died.
  Task<Outcome> wish(const Sandbox& sandbox, Step step, const Seen& seen, std::string death);

  Task<Outcome> pause(const Sandbox& sandbox);
  Task<Outcome> move(const Sandbox& sandbox);
  Task<Outcome> salvage(const Sandbox& sandbox, std::string death);
  Task<Outcome> fall_back(const Sandbox& sandbox);
  Task<Outcome> release(const Sandbox& sandbox);
  Task<Outcome> resume(const Sandbox& sandbox);
  Task<Outcome> destroy(const Sandbox& sandbox);

  Task<Outcome> read(const SandboxId& id);
  // Records nothing.
  Task<Result<void>> end_vm(const Sandbox& sandbox);

  // Adds to the refusal of a checkpoint which other one the sandbox could be rolled back to.
  Task<Error> offer_another(const Sandbox& sandbox, const CheckpointId& refused, Error error);

 private:
  // Changes the record as it stands now, and logs the line; unless it is wanted gone, or has
  // another state, epoch or node than when it was read.
  using Change = std::function<std::string(Sandbox&, WallTime)>;
  Task<Outcome> amend(const Sandbox& as_read, Change change);

  Task<Result<NodeId>> await_place(const Sandbox& sandbox, const CheckpointId& from,
                                   bool& is_pinned);
  Task<Outcome> resume_on(const Sandbox& sandbox, NodeId node, const CheckpointId& from,
                          std::optional<Error>& failure);
  Task<Outcome> give_up_resuming(const Sandbox& sandbox, const CheckpointId& from, Error cause);
  Task<Outcome> recover_from(const Sandbox& sandbox, const std::vector<Checkpoint>& available,
                             std::string_view cause);
  Task<Result<void>> start_vm(const Sandbox& sandbox, std::optional<node::Origin> origin,
                              bool is_template);
  Task<Result<Contents>> restore(const Sandbox& sandbox, const CheckpointId& id);
  Task<Result<std::vector<Checkpoint>>> find_available(const Sandbox& sandbox);

  std::shared_ptr<database::Database> database_;
  Fleet& fleet_;
  Placer placer_;
  std::shared_ptr<Captures> captures_;
  std::shared_ptr<Decisions> decisions_;
  Clock now_;
};

}  // namespace airlock::control

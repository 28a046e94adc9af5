#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/condition.h"
#include "control/claims.h"
#include "control/steps.h"

namespace airlock::control {

// What is known of a sandbox besides its record.
struct Findings {
  VmReport vm = VmReport::none;
  Epoch vm_epoch = 0;
  std::string death;
  bool idle = false;

  // A time that deadlines may be held against: the patrol has seen that it follows no jump.
  std::optional<WallTime> trusted_time;

  bool evicted = false;
  bool wanted_gone = false;  // Cuts short a step that is under way.
};

Findings findings_of(const node::HeldSandbox& held);

// Takes the steps that plan() gives: one at a time for each sandbox, under its claim, in tasks of
// its own, so that a caller who goes away interrupts nothing. After a failure it tries again, ever
// more slowly.
class Reconciler : public std::enable_shared_from_this<Reconciler> {
 public:
  Reconciler(Executor executor, std::shared_ptr<Claims> claims, std::shared_ptr<Steps> steps,
             Options options);

  Step next_step(const Sandbox& sandbox, const Findings& findings) const;

  bool is_at_work(const SandboxId& id) const { return work_.contains(id) || awaited_.contains(id); }

  // Has the sandbox looked at in the background.
  void notice(const SandboxId& id, Findings findings);

  // The same, but ends any pause after a failure. The task gives the outcome of that one attempt,
  // which is made whether or not it is awaited: the record, once no step is left.
  Task<Outcome> reconcile(const SandboxId& id, Findings findings = {});

  // A create calls these around its work: only a sandbox that is awaited gets started. It takes the
  // claim as it records the sandbox, or another replica would find that abandoned.
  Result<Claims::Hold> begin_awaiting(const SandboxId& id);
  void end_awaiting(const SandboxId& id);

  // Takes no more work, and waits for the attempts that have been asked for.
  Task<void> stop();

 private:
  struct Attempt;
  struct Work;

  Work& schedule(const SandboxId& id, Findings findings);
  static Task<Outcome> outcome_of(std::shared_ptr<Attempt> attempt);
  static Task<void> work_on(std::shared_ptr<Reconciler> self, SandboxId id);
  Task<Outcome> converge(const SandboxId& id, Work& work);
  Task<Outcome> take(Step step, const Sandbox& sandbox, Work& work);
  Task<Outcome> unless_killed(Task<Outcome> step, const Sandbox& sandbox, Work& work);
  Seen seen_of(const Sandbox& sandbox, const Findings& findings) const;

  Executor executor_;
  std::shared_ptr<Claims> claims_;
  std::shared_ptr<Steps> steps_;
  Options options_;

  std::map<SandboxId, std::shared_ptr<Work>> work_;
  std::map<SandboxId, Claims::Hold> awaited_;
  bool stopped_ = false;
  Condition work_ended_;
};

}  // namespace airlock::control

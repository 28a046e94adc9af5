#include "model/plan.h"

namespace airlock {
namespace {

bool has_vm(const Seen& seen) { return seen.vm == VmReport::alive || seen.vm == VmReport::dead; }

bool has_come(std::optional<WallTime> when, const Seen& seen) { return when && when <= seen.time; }

Step plan_starting(const Seen& seen) {
  if (seen.vm == VmReport::dead) return Step::declare_lost;
  return seen.awaited ? Step::start : Step::abandon;
}

Step plan_running(const Sandbox& sandbox, const Seen& seen) {
  const bool durable = sandbox.lifecycle.durable;
  if (seen.vm == VmReport::dead) return durable ? Step::salvage : Step::declare_lost;
  if (seen.vm == VmReport::missing) return durable ? Step::fall_back : Step::declare_lost;
  if (!sandbox.is_running()) return sandbox.companion_of ? Step::abandon : Step::pause;
  if (has_come(sandbox.deadline, seen)) return Step::time_out;
  // A build's command would be cut, so it is left to finish.
  if (seen.evicted && !sandbox.is_builder) return sandbox.companion_of ? Step::abandon : Step::move;
  return seen.idle ? Step::doze : Step::none;
}

Step plan_paused(const Sandbox& sandbox, const Seen& seen) {
  if (has_vm(seen)) return Step::release;
  if (sandbox.wanted == Wanted::running) return Step::resume;
  return has_come(sandbox.expires_at, seen) ? Step::expire : Step::none;
}

}  // namespace

Step plan(const Sandbox& sandbox, const Seen& seen) {
  if (sandbox.state == SandboxState::ended) return has_vm(seen) ? Step::destroy : Step::none;
  if (sandbox.wanted == Wanted::gone) return Step::destroy;
  if (sandbox.state == SandboxState::starting) return plan_starting(seen);
  return sandbox.state == SandboxState::running ? plan_running(sandbox, seen)
                                                : plan_paused(sandbox, seen);
}

}  // namespace airlock

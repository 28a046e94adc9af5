#pragma once

#include "model/sandbox.h"

namespace airlock {

// What the node last said of a sandbox's VM.
enum class VmReport { none, alive, dead, missing };

struct Seen {
  SandboxState state = SandboxState::starting;
  VmReport vm = VmReport::none;
  bool awaited = false;  // The call that creates it is still waiting to answer.
  bool overdue = false;  // Its deadline has passed.
};

// Every step can be repeated.
enum class Step {
  none,
  start,  // Start the VM, then record that it runs.

  // These only record that the sandbox is wanted gone, and why.
  abandon,
  declare_lost,
  expire,

  destroy,  // Destroy the VM and its disk, then record the end.
};

// Take one step, look again, repeat. Recovery is the same loop.
constexpr Step plan(Wanted wanted, Seen seen) {
  if (wanted == Wanted::gone) {
    const bool held = seen.vm == VmReport::alive || seen.vm == VmReport::dead;
    return held || seen.state != SandboxState::ended ? Step::destroy : Step::none;
  }
  if (seen.vm == VmReport::dead) return Step::declare_lost;
  if (seen.state == SandboxState::starting) return seen.awaited ? Step::start : Step::abandon;
  if (seen.vm == VmReport::missing) return Step::declare_lost;
  return seen.overdue ? Step::expire : Step::none;
}

}  // namespace airlock

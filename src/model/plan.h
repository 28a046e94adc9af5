#pragma once

#include "model/sandbox.h"

namespace airlock {

// What the node last said of the VM of a sandbox's present epoch.
enum class VmReport { none, alive, dead, missing };

// What is known of a sandbox besides its record.
struct Seen {
  VmReport vm = VmReport::none;
  bool awaited = false;  // The call that creates it is still waiting to answer.
  bool idle = false;
  std::optional<WallTime> time;  // That deadlines may be held against.
  bool evicted = false;          // Its node is being drained.
};

// Every step can be repeated.
enum class Step {
  none,
  start,  // Start the VM, then record that it runs.

  // These only record a wish, and why.
  abandon,
  declare_lost,
  time_out,
  doze,
  expire,

  // These make a checkpoint the sandbox's head, and record it as paused.
  pause,      // A new one, after which the VM stays stopped.
  move,       // The same, of a sandbox that is to run on elsewhere.
  salvage,    // The disk of a VM that has died.
  fall_back,  // The newest that is left, when the disk is gone too.

  release,  // Destroy the VM that a paused sandbox still has.
  resume,   // Start a VM from a checkpoint, in a new epoch, then record that it runs.
  destroy,  // Destroy the VM and its disk, then record the end.
};

// Take one step, look again, repeat. Recovery is the same loop.
Step plan(const Sandbox& sandbox, const Seen& seen);

}  // namespace airlock

#pragma once

#include "base/fd.h"
#include "base/task.h"

namespace airlock::guest {

// Turns SIGCHLD into a descriptor. Call it before any thread is made.
Result<Fd> open_child_signals();

// Must run on the main thread, which is the one that inherits orphans. Commands are the children of
// other threads, and are left to whoever started them.
Task<void> reap_orphans(Fd child_signals);

}  // namespace airlock::guest

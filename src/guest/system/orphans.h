#pragma once

namespace airlock::guest {

// Call it before any thread is made.
void hold_child_signals();

// Takes over the main thread, which is the one that inherits orphans. Commands are the children of
// other threads, and are left to whoever started them.
[[noreturn]] void reap_orphans();

}  // namespace airlock::guest

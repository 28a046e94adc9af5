#include "guest/system/orphans.h"

#include <sys/wait.h>

#include <csignal>

#include "base/clock.h"

namespace airlock::guest {
namespace {

constexpr timespec lull = {.tv_nsec = std::chrono::nanoseconds(10ms).count()};
constexpr Duration max_time_between_sweeps = 1s;

sigset_t child_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return signals;
}

bool reap(pid_t pid) { return waitpid(pid, nullptr, WNOHANG | __WALL | __WNOTHREAD) > 0; }

}  // namespace

void hold_child_signals() {
  const sigset_t signals = child_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

// Asking for any child walks past all that are alive, and a fork bomb leaves thousands. So the one
// that a signal names is reaped by its pid, and those whose signals were merged at the next lull.
void reap_orphans() {
  const sigset_t signals = child_signals();
  for (;;) {
    siginfo_t death{};
    if (sigwaitinfo(&signals, &death) < 0) continue;
    const Deadline sweep = deadline_in(max_time_between_sweeps);
    do {
      reap(death.si_pid);
    } while (steady_now() < sweep && sigtimedwait(&signals, &death, &lull) > 0);
    while (reap(-1)) continue;
  }
}

}  // namespace airlock::guest

#include "guest/system/orphans.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/async_fd.h"

namespace airlock::guest {

Result<Fd> open_child_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) return fail_errno("listen for SIGCHLD");
  return fd;
}

Task<void> reap_orphans(Fd child_signals) {
  AsyncFd signals(co_await this_executor, std::move(child_signals));
  std::array<char, sizeof(signalfd_siginfo)> ignored;
  while (co_await signals.read_some(ignored)) {
    while (waitpid(-1, nullptr, WNOHANG | __WALL | __WNOTHREAD) > 0) continue;
  }
}

}  // namespace airlock::guest

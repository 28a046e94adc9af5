#include "supervisor/detached.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

namespace airlock::supervisor {

Result<Fd> run_detached(const std::function<void(const Fd& output)>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("make a pipe");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return fail_errno("start a process");
  if (child == 0) {
    if (fork() == 0) work(theirs);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  return ours;
}

}  // namespace airlock::supervisor

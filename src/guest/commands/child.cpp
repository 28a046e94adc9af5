#include "guest/commands/child.h"

#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "base/program.h"
#include "base/text.h"

namespace airlock::guest {
namespace {

enum class Step { set_up, enter_folder, run };

// The child borrows our memory until it runs the program. It reads this, and reports a failure
// here. It must not allocate or lock, so it makes nothing but raw system calls.
struct Shared {
  const ChildPlan& plan;
  std::vector<char*> programs;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  const std::vector<int>& ignored_signals;
  Step step = Step::set_up;
  int error = 0;
};

std::vector<int> find_ignored_signals() {
  std::vector<int> ignored;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      ignored.push_back(signal);
    }
  }
  return ignored;
}

bool set_up(const Shared& shared) {
  const ChildPlan& plan = shared.plan;
  // In the kernel's own layouts, zeros are the default action and the empty set.
  static constexpr std::array<uint64_t, 4> zeros{};
  for (const int signal : shared.ignored_signals) {
    syscall(SYS_rt_sigaction, signal, zeros.data(), nullptr, sizeof(uint64_t));
  }
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros.data(), nullptr, sizeof(uint64_t));

  for (int fd = 0; fd < 3; ++fd) {
    if (syscall(SYS_dup2, plan.standard_fds[fd], fd) < 0) return false;
  }
  return syscall(SYS_close_range, 3, ~0U, 0) == 0 && syscall(SYS_setsid) >= 0 &&
         (!plan.on_terminal || syscall(SYS_ioctl, 0, TIOCSCTTY, 0) == 0) &&
         syscall(SYS_setgroups, plan.groups.size(), plan.groups.data()) == 0 &&
         syscall(SYS_setresgid, plan.gid, plan.gid, plan.gid) == 0 &&
         syscall(SYS_setresuid, plan.uid, plan.uid, plan.uid) == 0;
}

// Returns only if it fails, with the reason.
int become_program(Shared& shared) {
  if (!set_up(shared)) return errno;
  shared.step = Step::enter_folder;
  if (syscall(SYS_chdir, shared.plan.folder.c_str()) != 0) return errno;
  shared.step = Step::run;
  int error = ENOENT;
  for (char** program = shared.programs.data(); *program != nullptr; ++program) {
    syscall(SYS_execve, *program, shared.arguments.data(), shared.environment.data());
    if (errno != ENOENT && errno != ENOTDIR) error = errno;
    if (error != ENOENT && error != EACCES) break;
  }
  return error;
}

void run_child(Shared* shared) {
  shared->error = become_program(*shared);
  syscall(SYS_exit_group, 127);
}

// Only clone3 starts a child inside a cgroup (a move takes many milliseconds, and ignores the limit
// on pids), and glibc has no wrapper for it. As after vfork, the child runs on the stack of the
// suspended caller, here below all that the caller uses.
long clone_and_run(clone_args& arguments, Shared& shared) {
  long result = SYS_clone3;
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "sub $256, %%rsp\n"
      "and $-16, %%rsp\n"
      "mov %%rdx, %%rdi\n"
      "call *%[child]\n"
      "ud2\n"
      "1:"
      : "+&a"(result)
      : "D"(&arguments), "S"(sizeof arguments), "d"(&shared), [child] "r"(&run_child)
      : "rcx", "r11", "cc", "memory");
  return result;
}

Failure explain(const ChildPlan& plan, Step step, int number) {
  const std::string program = printable(plan.arguments.front(), 200);
  if (number == EAGAIN) {
    return fail(Code::exhausted, "cannot run {}: the sandbox has too many processes", program);
  }
  Error error = error_from_errno(number);
  if (step != Step::set_up && error.code != Code::exhausted && error.code != Code::too_large) {
    error.code = Code::invalid_argument;
  }
  if (step == Step::enter_folder) return wrap(error, "cannot use {} as cwd", plan.folder);
  return wrap(error, "cannot run {}", program);
}

}  // namespace

Result<Child> start_child(ChildPlan plan) {
  static const std::vector<int> ignored_signals = find_ignored_signals();
  Shared shared{plan, as_argv(plan.programs), as_argv(plan.arguments), as_argv(plan.environment),
                ignored_signals};
  int pidfd = -1;
  clone_args arguments{.flags = CLONE_VM | CLONE_VFORK | CLONE_PIDFD | CLONE_CLEAR_SIGHAND,
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD};
  if (plan.cgroup >= 0) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = plan.cgroup;
  }
  const auto pid = static_cast<pid_t>(clone_and_run(arguments, shared));
  if (pid < 0) return explain(plan, Step::set_up, -pid);
  Child child{pid, Fd(pidfd)};
  if (shared.error == 0) return child;
  waitpid(pid, nullptr, 0);
  return explain(plan, shared.step, shared.error);
}

void signal_group(pid_t pid, int pidfd, int signal) {
  // By pidfd it cannot hit a later group with the same number. That came with Linux 6.9.
  constexpr unsigned whole_group = 1U << 2;
  if (syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, whole_group) != 0 && errno == EINVAL) {
    kill(-pid, signal);
  }
}

}  // namespace airlock::guest

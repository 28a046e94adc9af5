#include "supervisor/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"

namespace airlock::supervisor {
namespace {

// A jailed process's uid is this plus its pid: no two that are alive share one, whichever
// installation they belong to, and nothing outlives the first process of a pid namespace. Neither
// Debian nor systemd hands out uids in this range.
constexpr uid_t first_uid = 0x7000'0000;

constexpr off_t console_limit = 64 * KiB;

// The guest writes here, so it must not be able to grow.
Result<Fd> make_console() {
  Fd console(memfd_create("console", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!console || ftruncate(console.get(), console_limit) != 0 ||
      fcntl(console.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    return fail_errno("make a console");
  }
  return console;
}

// In the new process.
Result<void> become(const Spawn& spawn, uid_t uid, const Fd& console) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  // Under memory pressure a sandbox dies before any service does.
  TRY(write_existing("/proc/self/oom_score_adj", "900"));
  TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
  const rlimit file_size{spawn.largest_file, spawn.largest_file};
  const rlimit open_files{spawn.open_files, spawn.open_files};
  const rlimit threads{spawn.threads, spawn.threads};
  const rlimit no_core{0, 0};
  if (setsid() < 0 || setgroups(0, nullptr) != 0 || sethostname("jail", 4) != 0 ||
      dup2(nothing.get(), STDIN_FILENO) < 0 || dup2(console.get(), STDOUT_FILENO) < 0 ||
      dup2(console.get(), STDERR_FILENO) < 0 ||
      close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) != 0 ||
      setrlimit(RLIMIT_FSIZE, &file_size) != 0 || setrlimit(RLIMIT_NOFILE, &open_files) != 0 ||
      setrlimit(RLIMIT_NPROC, &threads) != 0 || setrlimit(RLIMIT_CORE, &no_core) != 0) {
    return fail_errno("cut a jail off from the supervisor");
  }
  return spawn.become(uid);
}

// In the new process. It is told its uid over `line`, and says there why it failed.
[[noreturn]] void run_child(const Spawn& spawn, const Fd& console, const Fd& line) {
  if (uid_t uid = 0; read(line.get(), &uid, sizeof uid) == sizeof uid) {
    std::ignore = write_all(line.get(), become(spawn, uid, console).error().message);
  }
  _exit(1);
}

Result<pid_t> fork_into_namespaces(const Spawn& spawn) {
  clone_args arguments{
      .flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP,
      .exit_signal = SIGCHLD};
  if (spawn.network == Spawn::Network::own) arguments.flags |= CLONE_NEWNET;
  if (spawn.cgroup) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = spawn.cgroup.get();
  }
  const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return fail_errno("make the jail's namespaces");
  return pid;
}

// The child's end closes when it execs.
Result<void> await_exec(const Fd& line) {
  pollfd said{.fd = line.get(), .events = POLLIN};
  if (poll(&said, 1, 30'000) <= 0) return fail(Code::timeout, "making the jail took too long");
  TRY_LET(complaint, read_all(line.get(), 4 * KiB));
  if (!complaint.empty()) return fail(Code::internal, "{}", complaint);
  return {};
}

}  // namespace

Result<Fd> spawn_jailed(const Spawn& spawn) {
  TRY_LET(console, make_console());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("make a socket pair");
  }
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  TRY_LET(pid, fork_into_namespaces(spawn));
  if (pid == 0) {
    ours = {};
    run_child(spawn, console, theirs);
  }
  theirs = {};

  // If a step fails, or this process dies, the child reads the end of the line and exits.
  const uid_t uid = first_uid + pid;
  if (auto recorded = spawn.record(pid); !recorded) {
    ours = {};
    waitpid(pid, nullptr, 0);
    return Failure(recorded.error());
  }
  TRY(spawn.prepare(uid));
  TRY(write_all(ours.get(), {reinterpret_cast<const char*>(&uid), sizeof uid}));
  TRY(await_exec(ours));
  return std::move(console);
}

}  // namespace airlock::supervisor

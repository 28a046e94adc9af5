#include "supervisor/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/file.h"
#include "base/program.h"
#include "base/units.h"

namespace airlock::supervisor {
namespace {

// A VMM's uid is this plus its pid: no two that are alive share one, whichever installation they
// belong to, and nothing outlives the first process of a pid namespace. Neither Debian nor systemd
// hands out uids in this range.
constexpr uid_t first_uid = 0x7000'0000;

constexpr off_t console_limit = 64 * KiB;
constexpr rlim_t open_files_limit = 2048;

// The guest writes here, so it must not be able to grow.
Result<Fd> make_console() {
  Fd console(memfd_create("console", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!console || ftruncate(console.get(), console_limit) != 0 ||
      fcntl(console.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    return fail_errno("make a console");
  }
  return console;
}

// The service can change its own folders, so nothing in them is trusted to be what its name says.
Result<Fd> open_folder(const Layout& layout, const std::string& path) {
  TRY_LET(root, open_file(layout.root, O_PATH | O_DIRECTORY));
  return open_beneath(root.get(), path.substr(layout.root.size() + 1), O_RDONLY | O_DIRECTORY);
}

Result<std::vector<Graft>> make_grafts(const Layout& layout, const Machine& machine,
                                       const Fd& own) {
  std::vector<Graft> grafts;
  const auto graft = [&](const Fd& folder, const std::string& place, uint64_t denied) {
    Fd tree(open_tree(folder.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
    mount_attr attributes{.attr_set = denied | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                          .attr_clr = MOUNT_ATTR_NOEXEC & ~denied,
                          .propagation = MS_PRIVATE};
    if (!tree ||
        mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0) {
      return Result<void>(fail_errno("prepare {} for the jail", place));
    }
    grafts.push_back({std::move(tree), place});
    return ok();
  };
  const JailView view;
  const auto runtime = layout.runtime(machine.runtime);
  TRY(graft(own, view.own, MOUNT_ATTR_NOEXEC));
  TRY_LET(guest, open_folder(layout, runtime + "/guest"));
  TRY(graft(guest, view.guest, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC));
  if (machine.origin) {
    TRY_LET(origin, open_folder(layout, layout.checkpoint(*machine.origin)));
    TRY(graft(origin, view.origin, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC));
  }
  if (machine.backend != Backend::firecracker) {
    TRY_LET(qemu, open_folder(layout, runtime + "/qemu/usr"));
    TRY(graft(qemu, view.qemu, MOUNT_ATTR_RDONLY));
  }
  return grafts;
}

// The files stay the service's, and the VMM reaches them by its group.
Result<void> share_files(const Fd& own, gid_t group) {
  constexpr auto same_owner = static_cast<uid_t>(-1);
  if (fchown(own.get(), same_owner, group) != 0 || fchmod(own.get(), S_ISGID | 0750) != 0) {
    return fail_errno("share a VM's folder with its VMM");
  }
  for (const auto name : {disk_file, memory_file, state_file}) {
    const auto file = open_beneath(own.get(), std::string(name), O_PATH);
    if (!file && file.error().code == Code::not_found) continue;
    if (!file) return Failure(file.error());
    struct stat status{};
    if (fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) {
      return fail(Code::forbidden, "a VM's {} is not a plain file", name);
    }
    if (fchownat(file->get(), "", same_owner, group, AT_EMPTY_PATH) != 0) {
      return fail_errno("share a VM's {} with its VMM", name);
    }
  }
  return {};
}

// In the new process.
Result<void> become_vmm(const Jail& jail, const Fd& console) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  // Under memory pressure a VMM dies before any service does.
  TRY(write_existing("/proc/self/oom_score_adj", "900"));
  TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
  const Shape shape = jail.machine.shape;
  const rlim_t largest_file = std::max(shape.disk_mib, shape.memory_mib) * MiB;
  const rlimit file_size{largest_file, largest_file};
  const rlimit open_files{open_files_limit, open_files_limit};
  const rlimit threads{max_threads(shape), max_threads(shape)};
  const rlimit no_core{0, 0};
  if (setsid() < 0 || setgroups(0, nullptr) != 0 || sethostname("jail", 4) != 0 ||
      dup2(nothing.get(), STDIN_FILENO) < 0 || dup2(console.get(), STDOUT_FILENO) < 0 ||
      dup2(console.get(), STDERR_FILENO) < 0 ||
      close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) != 0 ||
      setrlimit(RLIMIT_FSIZE, &file_size) != 0 || setrlimit(RLIMIT_NOFILE, &open_files) != 0 ||
      setrlimit(RLIMIT_NPROC, &threads) != 0 || setrlimit(RLIMIT_CORE, &no_core) != 0) {
    return fail_errno("cut the VMM off from the supervisor");
  }
  return jail.machine.backend == Backend::firecracker ? become_firecracker(jail)
                                                      : become_qemu(jail);
}

// In the new process. It is told its uid over `line`, and says there why it failed.
[[noreturn]] void run_child(Jail& jail, const Fd& console, const Fd& line) {
  if (read(line.get(), &jail.uid, sizeof jail.uid) == sizeof jail.uid) {
    std::ignore = write_all(line.get(), become_vmm(jail, console).error().message);
  }
  _exit(1);
}

Result<pid_t> fork_into_namespaces(const Fd& cgroup) {
  clone_args arguments{.flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                                CLONE_NEWUTS | CLONE_NEWCGROUP,
                       .exit_signal = SIGCHLD};
  if (cgroup) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = cgroup.get();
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

Result<Fd> launch_jailed(const Layout& layout, const Machine& machine, DiskRate rate,
                         const Fd& cgroup, const std::function<Result<void>(pid_t)>& record) {
  TRY_LET(own, open_folder(layout, layout.vm_files(machine.id)));
  TRY_LET(grafts, make_grafts(layout, machine, own));
  TRY_LET(console, make_console());
  Jail jail{.layout = layout, .machine = machine, .disk_rate = rate, .grafts = std::move(grafts)};

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("make a socket pair");
  }
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  TRY_LET(pid, fork_into_namespaces(cgroup));
  if (pid == 0) {
    ours = {};
    run_child(jail, console, theirs);
  }
  theirs = {};

  // If a step fails, or this process dies, the child reads the end of the line and exits.
  const uid_t uid = first_uid + pid;
  if (auto recorded = record(pid); !recorded) {
    ours = {};
    waitpid(pid, nullptr, 0);
    return Failure(recorded.error());
  }
  TRY(share_files(own, uid));
  TRY(write_all(ours.get(), {reinterpret_cast<const char*>(&uid), sizeof uid}));
  TRY(await_exec(ours));
  return std::move(console);
}

}  // namespace airlock::supervisor

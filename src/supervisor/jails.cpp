#include "supervisor/jails.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/file.h"
#include "base/program.h"
#include "supervisor/launch.h"

namespace airlock::supervisor {
namespace {

// "PID START BOOT": a pid comes round again, but never with the same start time in the same boot.
Result<std::string> fingerprint(pid_t pid) {
  constexpr size_t start_time_field = 20;  // Counted from the end of the process's name.
  TRY_LET(stat, read_file(fmt::format("/proc/{}/stat", pid)));
  TRY_LET(boot, read_file("/proc/sys/kernel/random/boot_id"));
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')')), ' ');
  if (fields.size() <= start_time_field) return fail(Code::not_found, "process {} is gone", pid);
  return fmt::format("{} {} {}", pid, fields[start_time_field], boot);
}

bool has_ended(const Fd& process) { return wait_for_exit(process, steady_now()); }

// Only its parent learns how a process ended.
std::string reap(const Fd& process) {
  siginfo_t info{};
  if (waitid(P_PIDFD, process.get(), &info, WEXITED | WNOHANG) != 0 || info.si_pid == 0) {
    return "ended";
  }
  if (info.si_code == CLD_EXITED && info.si_status == 0) return "ended, as its guest had stopped";
  if (info.si_code == CLD_EXITED) return fmt::format("exited with status {}", info.si_status);
  return fmt::format("was killed by signal {}", info.si_status);
}

template <class... Fds>
std::vector<Fd> fds(Fds&... each) {
  std::vector<Fd> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

}  // namespace

Result<Jails::Process> Jails::locate(const VmId& vm) const {
  TRY_LET(record, read_file(record_of(vm)));
  const auto pid = parse_integer<pid_t>(split(record, ' ')[0]);
  const auto ended = fail(Code::not_found, "the VMM of VM {} has ended", vm.str());
  if (!pid) return ended;
  // Opened first: if the fingerprint then matches, both are of our process.
  auto handle = open_process(*pid);
  auto folder = open_file(fmt::format("/proc/{}", *pid), O_PATH | O_DIRECTORY);
  TRY_LET(found, fingerprint(*pid));
  if (found != record) return ended;
  if (!handle || !folder) return Failure(handle ? folder.error() : handle.error());
  return Process{std::move(*handle), std::move(*folder)};
}

Result<std::vector<Fd>> Jails::launch(const Machine& machine, DiskRate rate) {
  const auto path = record_of(machine.id);
  if (exists(path)) return fail(Code::already_exists, "VM {} has a jail", machine.id.str());
  const auto write = [&](std::string_view text) {
    return replace_file(path, text, 0644, Durability::survives_process);
  };
  // From here on, remove() finds whatever a failure leaves.
  Fd cgroup;
  if (cgroups_) {
    TRY(write(""));
    TRY_LET(made, cgroups_->make(machine.id, machine.shape));
    cgroup = std::move(made);
  }
  TRY_LET(console, launch_jailed(layout_, machine, rate, cgroup,
                                 [&](pid_t pid) { return fingerprint(pid).and_then(write); }));
  TRY_LET(process, locate(machine.id));
  return fds(process.handle, console);
}

Result<std::vector<Fd>> Jails::find(const VmId& vm) const {
  TRY_LET(process, locate(vm));
  Fd console(static_cast<int>(syscall(SYS_pidfd_getfd, process.handle.get(), STDERR_FILENO, 0)));
  if (has_ended(process.handle)) return fail(Code::not_found, "the VMM has ended");
  // The VMM may have put something else there, on which a read would block.
  if (!console || fcntl(console.get(), F_GET_SEALS) < 0) {
    TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
    console = std::move(nothing);
  }
  return fds(process.handle, console);
}

Result<std::vector<Fd>> Jails::connect(const VmId& vm, Door door) const {
  TRY_LET(process, locate(vm));
  const Fd root(openat(process.folder.get(), "root", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!root) return fail_errno("find the jail of VM {}", vm.str());
  // The VMM may be hostile, and must not lead us by a link to a socket of the host's.
  TRY_LET(door_file, open_beneath(root.get(), socket_name(door), O_PATH));
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}", door_file.get()).copy(address.sun_path, sizeof address.sun_path);
  if (::connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("connect to the VMM's {}", socket_name(door));
  }
  return fds(connection);
}

Result<std::vector<Fd>> Jails::open_memory(const VmId& vm) const {
  TRY_LET(process, locate(vm));
  TRY_LET(maps, open_beneath(process.folder.get(), "maps", O_RDONLY));
  TRY_LET(pagemap, open_beneath(process.folder.get(), "pagemap", O_RDONLY));
  TRY_LET(mem, open_beneath(process.folder.get(), "mem", O_RDONLY));
  return fds(maps, pagemap, mem);
}

Result<Jails::Removal> Jails::remove(const VmId& vm) {
  Removal removal{.ending = "ended"};
  auto process = locate(vm);
  if (!process && process.error().code != Code::not_found) return Failure(process.error());
  if (process && !has_ended(process->handle)) {
    signal_process(process->handle, SIGKILL);
    return Removal{.dying = std::move(process->handle)};
  }
  if (process) removal.ending = reap(process->handle);
  if (cgroups_) {
    if (cgroups_->ran_out_of_memory(vm)) removal.ending = "was killed for lack of memory";
    TRY(cgroups_->remove(vm));
  }
  TRY(remove_tree(record_of(vm) + ".new"));
  TRY(remove_tree(record_of(vm)));
  return removal;
}

Result<std::vector<VmId>> list_jails(const Layout& layout) {
  return list_folder(layout.jails()).map(&parse_ids<VmId>);
}

}  // namespace airlock::supervisor

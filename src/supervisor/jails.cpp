#include "supervisor/jails.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/file.h"
#include "base/program.h"
#include "supervisor/gateway_launch.h"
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

std::string gateway_of(const VmId& vm) { return vm.str() + ".gateway"; }

// A socket's own path may be longer than an address can hold.
sockaddr_un address_by(const Fd& opened, std::string_view rest = "") {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}{}", opened.get(), rest)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// No link is followed: a VMM may be hostile, and must not lead us to a socket of the host's.
Result<std::vector<Fd>> connect_beneath(const Fd& folder, const std::string& name) {
  TRY_LET(file, open_beneath(folder.get(), name, O_PATH));
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = address_by(file);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("connect to {}", name);
  }
  return fds(connection);
}

Result<Fd> listen_in(const std::string& folder, const std::string& name) {
  TRY_LET(opened, open_file(folder, O_PATH | O_DIRECTORY));
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = address_by(opened, "/" + name);
  // The file takes this mode, so that only root can connect.
  if (fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), 4) != 0) {
    return fail_errno("listen on {}", name);
  }
  return listener;
}

}  // namespace

Result<Jails::Process> Jails::locate(const std::string& name) const {
  const auto ended = fail(Code::not_found, "the process of jail {} has ended", name);
  TRY_LET(record, read_file(record_of(name)));
  const auto pid = parse_integer<pid_t>(split(record, ' ')[0]);
  if (!pid) return ended;

  // Opened first: if the fingerprint then matches, both are of our process.
  auto handle = open_process(*pid);
  auto folder = open_file(fmt::format("/proc/{}", *pid), O_PATH | O_DIRECTORY);
  TRY_LET(found, fingerprint(*pid));
  if (found != record) return ended;
  if (!handle || !folder) return Failure(handle ? folder.error() : handle.error());
  return Process{std::move(*handle), std::move(*folder)};
}

Result<std::vector<Fd>> Jails::open_jail(const std::string& name, Allowance allowance,
                                         const Start& start) {
  const auto path = record_of(name);
  if (exists(path)) return fail(Code::already_exists, "there is a jail {}", name);
  const auto write = [&](std::string_view text) {
    return replace_file(path, text, 0644, Durability::survives_process);
  };

  // From here on, remove() finds whatever a failure leaves.
  TRY(write(""));
  TRY_LET(cgroup, cgroups_ ? cgroups_->make(name, allowance) : Fd());
  TRY_LET(console, start(cgroup, [&](pid_t pid) { return fingerprint(pid).and_then(write); }));
  TRY_LET(process, locate(name));
  return fds(process.handle, console);
}

Result<std::vector<Fd>> Jails::launch(const Machine& machine, DiskRate rate) {
  return open_jail(machine.id.str(), allowance_for_vmm(machine.shape),
                   [&](const Fd& cgroup, const Recorder& record) {
                     return launch_vmm(layout_, machine, rate, cgroup, record);
                   });
}

Result<std::vector<Fd>> Jails::launch_gateway(const VmId& vm, const Fd& program) {
  TRY_LET(vmm, locate(vm.str()));
  if (has_ended(vmm.handle)) return fail(Code::not_found, "the VMM has ended");
  return open_jail(gateway_of(vm), {gateway_memory, 100, 1},
                   [&](const Fd& cgroup, const Recorder& record) -> Result<Fd> {
                     TRY_LET(control, listen_in(layout_.jails(), gateway_of(vm) + ".sock"));
                     return supervisor::launch_gateway(
                         layout_, vm, {program, vmm.handle, control, cgroup}, record);
                   });
}

Result<std::vector<Fd>> Jails::find(const VmId& vm) const { return find_jail(vm.str()); }

Result<std::vector<Fd>> Jails::find_gateway(const VmId& vm) const {
  return find_jail(gateway_of(vm));
}

Result<std::vector<Fd>> Jails::find_jail(const std::string& name) const {
  TRY_LET(process, locate(name));
  Fd console(static_cast<int>(syscall(SYS_pidfd_getfd, process.handle.get(), STDERR_FILENO, 0)));
  if (has_ended(process.handle)) return fail(Code::not_found, "the process has ended");
  // It may have put something else there, on which a read would block.
  if (!console || fcntl(console.get(), F_GET_SEALS) < 0) {
    TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
    console = std::move(nothing);
  }
  return fds(process.handle, console);
}

Result<std::vector<Fd>> Jails::connect(const VmId& vm, Door door) const {
  TRY_LET(process, locate(vm.str()));
  const Fd root(openat(process.folder.get(), "root", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!root) return fail_errno("find the jail of VM {}", vm.str());
  return connect_beneath(root, socket_name(door));
}

Result<std::vector<Fd>> Jails::connect_gateway(const VmId& vm) const {
  TRY_LET(folder, open_file(layout_.jails(), O_PATH | O_DIRECTORY));
  return connect_beneath(folder, gateway_of(vm) + ".sock");
}

Result<std::vector<Fd>> Jails::open_memory(const VmId& vm) const {
  TRY_LET(process, locate(vm.str()));
  TRY_LET(maps, open_beneath(process.folder.get(), "maps", O_RDONLY));
  TRY_LET(pagemap, open_beneath(process.folder.get(), "pagemap", O_RDONLY));
  TRY_LET(mem, open_beneath(process.folder.get(), "mem", O_RDONLY));
  return fds(maps, pagemap, mem);
}

// The VMM's record goes last, since it is by that that both are listed.
Result<Jails::Removal> Jails::remove(const VmId& vm) {
  if (const auto vmm = locate(vm.str())) signal_process(vmm->handle, SIGKILL);
  TRY_LET(gateway, remove_gateway(vm));
  if (gateway.dying) return std::move(gateway);
  return close_jail(vm.str());
}

Result<Jails::Removal> Jails::remove_gateway(const VmId& vm) { return close_jail(gateway_of(vm)); }

Result<Jails::Removal> Jails::close_jail(const std::string& name) {
  Removal removal{.ending = "ended"};
  auto process = locate(name);
  if (!process && process.error().code != Code::not_found) return Failure(process.error());
  if (process && !has_ended(process->handle)) {
    signal_process(process->handle, SIGKILL);
    return Removal{.dying = std::move(process->handle)};
  }
  if (process) removal.ending = reap(process->handle);

  if (cgroups_) {
    if (cgroups_->ran_out_of_memory(name)) removal.ending = "was killed for lack of memory";
    TRY(cgroups_->remove(name));
  }
  for (const char* ending : {".sock", ".new", ""}) TRY(remove_tree(record_of(name) + ending));
  return removal;
}

Result<std::vector<VmId>> list_jails(const Layout& layout) {
  return list_folder(layout.jails()).map(&parse_ids<VmId>);
}

}  // namespace airlock::supervisor

#include "supervisor/gateway_launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

#include "base/file.h"
#include "base/program.h"
#include "supervisor/gateway_fds.h"
#include "supervisor/jail.h"
#include "supervisor/network.h"

namespace airlock::supervisor {
namespace {

// The folder is the service's, so the file is not trusted to be what its name says.
Result<Fd> open_names(const Layout& layout, const VmId& vm) {
  TRY_LET(found, open_in_data_directory(layout, layout.vm_names(vm), O_PATH));
  struct stat status{};
  if (fstat(found.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
      (status.st_mode & (S_ISUID | S_ISGID)) != 0) {
    return fail(Code::forbidden, "a VM's table of names is not a plain file");
  }
  return open_file(fmt::format("/proc/self/fd/{}", found.get()), O_RDWR);
}

// A socket stays of the namespace that it was made in.
Result<GuestSockets> visit_sandbox(const Fd& vmm) {
  TRY_LET(home, open_file("/proc/self/ns/net", O_RDONLY));
  if (setns(vmm.get(), CLONE_NEWNET) != 0) return fail_errno("enter the sandbox's network");
  // In this order, no connection finds the rules and no listener.
  TRY_LET(sockets, make_guest_sockets());
  TRY(steer_to_gateway());
  if (setns(home.get(), CLONE_NEWNET) != 0) return fail_errno("leave the sandbox's network");
  return std::move(sockets);
}

}  // namespace

Result<Fd> load_gateway_program() {
  TRY_LET(bytes, read_file(own_folder() + "/airlock-gateway", 256 * MiB));
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse.
  Fd copy(memfd_create("airlock-gateway", flags | executable));
  if (!copy) copy = Fd(memfd_create("airlock-gateway", flags));
  if (!copy) return fail_errno("copy airlock-gateway");
  TRY(write_all(copy.get(), bytes));
  if (fcntl(copy.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
    return fail_errno("seal the copy of airlock-gateway");
  }
  return copy;
}

Result<Fd> launch_gateway(const Layout& layout, const VmId& vm, GatewayParts parts,
                          const Recorder& record) {
  TRY_LET(names, open_names(layout, vm));
  const auto become = [&](uid_t uid) -> Result<void> {
    TRY_LET(sockets, visit_sandbox(parts.vmm));
    for (const auto& [from, to] : {std::pair(parts.control.get(), gateway_fd::control),
                                   {sockets.tcp.get(), gateway_fd::tcp},
                                   {sockets.udp.get(), gateway_fd::udp},
                                   {sockets.raw.get(), gateway_fd::raw},
                                   {names.get(), gateway_fd::names}}) {
      if (dup2(from, to) != to) return fail_errno("hand the gateway its descriptors");
    }
    // For a host without cgroups. It counts buffers that are never touched, so it is wider.
    const rlimit data{2 * gateway_memory, 2 * gateway_memory};
    if (setrlimit(RLIMIT_DATA, &data) != 0) return fail_errno("limit the gateway's memory");
    std::vector<std::string> command = {"airlock-gateway", layout.root, std::to_string(uid)};
    const std::array<char*, 1> no_environment{};
    fexecve(parts.program.get(), as_argv(command).data(), no_environment.data());
    return fail_errno("run airlock-gateway");
  };
  return spawn_jailed({.network = Spawn::Network::hosts,
                       .cgroup = parts.cgroup,
                       .largest_file = 16 * MiB,
                       .open_files = 4096,
                       .threads = 1,
                       .record = record,
                       .prepare = [](uid_t) { return ok(); },
                       .become = become});
}

}  // namespace airlock::supervisor

#pragma once

#include <string>

#include "base/async_fd.h"
#include "base/condition.h"
#include "supervisor/protocol.h"

namespace airlock::supervisor {

struct JailedProcess {
  Fd process;  // A pidfd.
  Fd console;  // What it has printed, up to a limit. A VMM's holds the guest's console too.
};

struct ProcessMemory {
  Fd maps;
  Fd pagemap;
  Fd mem;
};

// The node's way to ask for what needs root.
class Client {
 public:
  Client(const Executor& executor, Fd socket) : socket_(executor, std::move(socket)) {}

  // Whether VMMs get cgroup limits on this host.
  Task<Result<bool>> greet();

  // Starts the VMM in its jail. The folder Layout::vm_files() must exist. Files that are made
  // there, before or after, with mode 0660 are the VMM's to write.
  Task<Result<JailedProcess>> launch(const Machine& machine, DiskRate rate);

  // Code::not_found if the VMM has ended.
  Task<Result<JailedProcess>> find(const VmId& vm);

  // Fails at once if the VMM is not listening, or not yet.
  Task<Result<Fd>> connect(const VmId& vm, Door door);

  Task<Result<ProcessMemory>> open_memory(VmId vm);

  // Kills the VMM and its gateway, waits for them, and takes their jails down; all of that may have
  // happened already. Gives how the VMM ended, as in "was killed by signal 9".
  Task<Result<std::string>> remove(const VmId& vm);

  // Starts the VM's gateway with the descriptors of gateway_fds.h, after removing any that it had.
  // Layout::vm_names() must exist. Code::not_found if the VMM has ended.
  Task<Result<JailedProcess>> launch_gateway(VmId vm);

  // Code::not_found if the gateway has ended.
  Task<Result<JailedProcess>> find_gateway(const VmId& vm);

  // Works as soon as launch_gateway() has returned, before the gateway accepts.
  Task<Result<Fd>> connect_gateway(const VmId& vm);

  // As remove(), for the gateway alone.
  Task<Result<std::string>> remove_gateway(const VmId& vm);

  // As begin_installing_image() of assets.h.
  Task<Result<Fd>> install_image(const std::string& name);

  Task<Result<void>> grow_pool();
  Task<Result<void>> wipe_pool();
  Task<Result<void>> unmount_pool();
  Task<Result<void>> discard_runtime(RuntimeId runtime);

 private:
  struct Answer {
    Reply reply;
    std::vector<Fd> fds;
  };

  Task<Result<Answer>> ask(Request request, size_t least_fds = 0);
  Task<Result<Answer>> exchange(Request request);
  Task<Result<JailedProcess>> ask_for_process(Request request);
  Task<Result<Fd>> ask_for_descriptor(Request request);
  Task<Result<std::string>> ask_until_ended(Request request);

  AsyncFd socket_;
  Mutex turn_;
  uint64_t serial_ = 0;
};

}  // namespace airlock::supervisor

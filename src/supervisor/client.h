#pragma once

#include <string>

#include "base/async_fd.h"
#include "base/condition.h"
#include "supervisor/protocol.h"

namespace airlock::supervisor {

struct JailedProcess {
  Fd process;  // A pidfd.
  Fd console;  // What the VMM and the guest's console have printed, up to a limit.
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
  Task<Result<JailedProcess>> launch(Machine machine, DiskRate rate);

  // Code::not_found if the VMM has ended.
  Task<Result<JailedProcess>> find(VmId vm);

  // Fails at once if the VMM is not listening, or not yet.
  Task<Result<Fd>> connect(VmId vm, Door door);

  Task<Result<ProcessMemory>> open_memory(VmId vm);

  // Kills the VMM, waits for it, and takes its jail down; all of that may have happened already.
  // Gives how it ended, as in "was killed by signal 9".
  Task<Result<std::string>> remove(VmId vm);

  Task<Result<void>> grow_pool();
  Task<Result<void>> unmount_pool();
  Task<Result<void>> discard_runtime(RuntimeId runtime);

 private:
  struct Answer {
    Reply reply;
    std::vector<Fd> fds;
  };

  Task<Result<Answer>> ask(Request request, size_t least_fds = 0);
  Task<Result<Answer>> exchange(Request request);

  AsyncFd socket_;
  Mutex turn_;
  uint64_t serial_ = 0;
};

}  // namespace airlock::supervisor

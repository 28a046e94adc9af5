#pragma once

#include <memory>
#include <string>

#include "base/async_fd.h"
#include "model/layout.h"
#include "supervisor/client.h"

namespace airlock::vmm {

using supervisor::Machine;

// What every VM of a node shares.
struct Host {
  Layout layout;
  std::shared_ptr<supervisor::Client> supervisor;
  DiskRate disk_rate;
};

// A running VMM in its jail. Destroying this leaves it running, to be adopted again.
class Vm {
 public:
  virtual ~Vm() = default;

  const Machine& machine() const { return machine_; }

  // A new byte stream to the guest. It may fail until the guest listens.
  virtual Task<Result<Fd>> dial() = 0;

  // Writes `state`, `memory` and `disk` of one instant into an empty folder of the pool, as files
  // that the VMM cannot write, not yet synced. Unless it is frozen the VM runs on, whether or not
  // this succeeds. One at a time.
  virtual Task<Result<void>> checkpoint(std::string folder) = 0;

  // Does ahead, while the guest is busy otherwise, what of checkpoint() needs nothing of it.
  virtual Task<Result<void>> begin_checkpoint(std::string /*folder*/) { co_return ok(); }

  // Says that the last checkpoint is now stored under this id, and will be kept until the next one
  // is. That one may then be laid over it; without this call, it never is.
  virtual void committed(const CheckpointId& checkpoint) = 0;

  // How long the last checkpoint kept the guest stopped.
  Duration last_stop() const { return last_stop_; }

  // Stops the guest until thaw(), or until the next server adopts it. Both can be repeated.
  virtual Task<Result<void>> freeze() = 0;
  virtual Task<Result<void>> thaw() = 0;

  // That the VMM has used, or nothing if the host does not say.
  std::optional<Duration> cpu_time() const;

  // Waits until the VMM ends, and says why it did. kill() must still follow.
  Task<std::string> ended();

  // Ends the VMM and takes its jail down. Its files stay.
  Task<Result<void>> kill();

  // For the end of a message: "; it last printed: ...", from the VMM and the guest's console.
  std::string last_words() const;

 protected:
  Vm(const Executor& executor, Host host, Machine machine, supervisor::JailedProcess jailed);

  const Host& host() const { return host_; }

  void set_last_stop(Duration stop) { last_stop_ = stop; }

  // The host's path of a file that the VMM sees in its own folder, or of a checkpoint's.
  std::string own_file(std::string_view name) const;
  std::string checkpoint_file(const CheckpointId& checkpoint, std::string_view name) const;

 private:
  Host host_;
  Machine machine_;
  AsyncFd process_;
  Fd console_;
  Duration last_stop_{};
};

// Boots the machine, or restores it if it has an origin. Its disk must be in Layout::vm_files(),
// with mode 0660. A failure leaves no jail. The guest may still be starting when this returns, and
// if that goes wrong, ended() says why.
Task<Result<std::shared_ptr<Vm>>> start(Host host, Machine machine);

// Takes over a VMM that an earlier server started. Code::not_found if it has ended.
Task<Result<std::shared_ptr<Vm>>> adopt(Host host, Machine machine);

}  // namespace airlock::vmm

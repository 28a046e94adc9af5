#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "base/workers.h"
#include "vmm/backends.h"
#include "vmm/qmp.h"
#include "vmm/written_pages.h"

namespace airlock::vmm {
namespace {

using supervisor::disk_file;
using supervisor::Door;
using supervisor::JailView;
using supervisor::memory_file;
using supervisor::state_file;

std::string in(const std::string& folder, std::string_view name) {
  return fmt::format("{}/{}", folder, name);
}

class Qemu final : public Vm {
 public:
  Qemu(const Executor& executor, Host host, Machine machine, supervisor::JailedProcess jailed)
      : Vm(executor, std::move(host), std::move(machine), std::move(jailed)) {}

  Task<Result<Fd>> dial() override {
    return host().supervisor->connect(machine().id, Door::channel);
  }

  Task<Result<void>> begin_checkpoint(std::string folder) override {
    begun_.reset();
    awaits_commit_ = false;
    if (!baseline_) digests_.clear();
    CO_TRY(co_await offload(
        [&] { return get_ready(baseline_ ? baseline_ : machine().origin, folder); }));
    begun_ = std::move(folder);
    co_return ok();
  }

  Task<Result<void>> checkpoint(std::string folder) override {
    if (begun_ != folder) CO_TRY(co_await begin_checkpoint(folder));
    begun_.reset();
    // An attempt changes the digests, so only committed() lets the next one use them.
    baseline_.reset();
    // What is written before the stop need only be compared during it.
    if (!frozen_) CO_TRY(co_await lay_over_baseline(folder));
    // A reflink has to flush its source first, which is better done while the guest runs.
    CO_TRY(co_await offload([&] { return sync_path(own_file(disk_file)); }));

    const Deadline began = steady_now();
    auto saved = co_await with_deadline(stop_and_save(folder), patient_deadline(5min),
                                        "QEMU did not save its state in time");
    const auto running = frozen_ ? ok() : co_await order("cont");
    set_last_stop(steady_now() - began);
    CO_TRY(saved);
    CO_TRY(running);
    CO_TRY(co_await offload([&] { return finish(folder); }));
    awaits_commit_ = true;
    co_return ok();
  }

  void committed(const CheckpointId& checkpoint) override {
    if (std::exchange(awaits_commit_, false)) baseline_ = checkpoint;
  }

  Task<Result<void>> freeze() override {
    frozen_ = true;
    return order("stop");
  }

  Task<Result<void>> thaw() override {
    frozen_ = false;
    return order("cont");
  }

 private:
  Task<Result<Qmp>> monitor() {
    CO_TRY_LET(socket, co_await host().supervisor->connect(machine().id, Door::control));
    co_return co_await Qmp::greet(std::move(socket));
  }

  Task<Result<void>> execute(std::string command) {
    CO_TRY_LET(qmp, co_await monitor());
    co_return co_await qmp.execute(std::move(command));
  }

  // A stop waits for the disk to be flushed.
  Task<Result<void>> order(std::string command) {
    return with_deadline(execute(command), patient_deadline(command == "stop" ? 60s : 10s),
                         "QEMU does not answer");
  }

  Result<void> get_ready(const std::optional<CheckpointId>& baseline,
                         const std::string& folder) const {
    TRY(make_own_file(own_file(state_file), 0));
    if (!baseline) return make_own_file(in(folder, memory_file), machine().shape.memory_mib * MiB);
    return reflink(checkpoint_file(*baseline, memory_file), in(folder, memory_file), 0600);
  }

  Task<Result<void>> stop_and_save(std::string folder) {
    CO_TRY_LET(qmp, co_await monitor());
    CO_TRY(co_await qmp.execute("stop"));
    // Despite its name this needs no Xen: it is the one command that saves devices without memory.
    json::object arguments{{"filename", in(JailView().own, state_file)}, {"live", false}};
    CO_TRY(co_await qmp.execute("xen-save-devices-state", std::move(arguments)));
    CO_TRY(co_await offload([&] { return publish(disk_file, folder); }));
    co_return co_await lay_over_baseline(folder);
  }

  Result<void> publish(std::string_view name, const std::string& folder) const {
    return reflink(own_file(name), in(folder, name), checkpoint_file_mode);
  }

  Task<Result<void>> lay_over_baseline(std::string folder) {
    CO_TRY_LET(memory, co_await host().supervisor->open_memory(machine().id));
    co_return co_await offload([&]() -> Result<void> {
      TRY_LET(target, open_file(in(folder, memory_file), O_WRONLY));
      const JailView view;
      const auto mapped = in(machine().origin ? view.origin : view.own, memory_file);
      TRY_LET(used, copy_written_pages(memory, mapped, machine().shape.memory_mib * MiB, target,
                                       digests_));
      // A boot uses much that its clones never will.
      if (machine().origin) used.attach_to(target);
      return ok();
    });
  }

  Result<void> finish(const std::string& folder) const {
    if (chmod(in(folder, memory_file).c_str(), checkpoint_file_mode) != 0) {
      return fail_errno("protect the memory");
    }
    return publish(state_file, folder);
  }

  std::optional<CheckpointId> baseline_;  // Without one, the origin.
  std::optional<std::string> begun_;
  PageDigests digests_;
  bool awaits_commit_ = false;
  bool frozen_ = false;
};

Task<void> prefetch(std::string memory) {
  co_await offload([&] { WorkingSet::prefetch(memory); });
}

}  // namespace

Task<Result<std::shared_ptr<Vm>>> start_qemu(Host host, Machine machine) {
  if (machine.origin) {
    spawn(co_await this_executor,
          prefetch(in(host.layout.checkpoint(*machine.origin), memory_file)));
  } else {
    const auto memory = in(host.layout.vm_files(machine.id), memory_file);
    CO_TRY(co_await offload([&] { return make_own_file(memory, machine.shape.memory_mib * MiB); }));
  }
  CO_TRY_LET(jailed, co_await host.supervisor->launch(machine, host.disk_rate));
  co_return std::make_shared<Qemu>(co_await this_executor, host, machine, std::move(jailed));
}

Task<Result<std::shared_ptr<Vm>>> adopt_qemu(Host host, Machine machine,
                                             supervisor::JailedProcess jailed) {
  auto vm = std::make_shared<Qemu>(co_await this_executor, host, machine, std::move(jailed));
  // A monitor that does not answer is no reason to give up a guest that may.
  if (const auto running = co_await vm->thaw(); !running) {
    log::warn("adopt VM {}: {}", machine.id.str(), running.error().message);
  }
  co_return vm;
}

}  // namespace airlock::vmm

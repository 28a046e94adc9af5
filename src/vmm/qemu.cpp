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

  Task<Result<void>> checkpoint(std::string folder) override {
    CO_TRY(co_await offload([&] { return get_ready(folder); }));
    auto saved = co_await with_deadline(stop_and_save(folder), patient_deadline(5min),
                                        "QEMU did not save its state in time");
    const auto running = co_await run_on();
    CO_TRY(saved);
    CO_TRY(running);
    co_return co_await offload([&] { return publish(state_file, folder); });
  }

  // The written pages are always counted from the origin.
  void committed(const CheckpointId& /*checkpoint*/) override {}

  Task<Result<void>> run_on() {
    return with_deadline(send_continue(), patient_deadline(10s), "QEMU does not answer");
  }

 private:
  Task<Result<Qmp>> monitor() {
    CO_TRY_LET(socket, co_await host().supervisor->connect(machine().id, Door::control));
    co_return co_await Qmp::greet(std::move(socket));
  }

  Task<Result<void>> send_continue() {
    CO_TRY_LET(qmp, co_await monitor());
    co_return co_await qmp.execute("cont");
  }

  // All that can be done before the guest stops: a reflink has to flush its source first.
  Result<void> get_ready(const std::string& folder) const {
    TRY(make_own_file(own_file(state_file), 0));
    TRY(sync_path(own_file(disk_file)));
    if (!machine().origin) return sync_path(own_file(memory_file));
    return reflink(origin_file(memory_file), in(folder, memory_file), 0600);
  }

  Task<Result<void>> stop_and_save(std::string folder) {
    CO_TRY_LET(qmp, co_await monitor());
    CO_TRY(co_await qmp.execute("stop"));
    // Despite its name this needs no Xen: it is the one command that saves devices without memory.
    json::object arguments{{"filename", in(JailView().own, state_file)}, {"live", false}};
    CO_TRY(co_await qmp.execute("xen-save-devices-state", std::move(arguments)));
    CO_TRY(co_await offload([&] { return publish(disk_file, folder); }));
    if (!machine().origin) co_return co_await offload([&] { return publish(memory_file, folder); });
    CO_TRY_LET(memory, co_await host().supervisor->open_memory(machine().id));
    co_return co_await offload([&] { return lay_over_origin(memory, folder); });
  }

  Result<void> publish(std::string_view name, const std::string& folder) const {
    return reflink(own_file(name), in(folder, name), checkpoint_file_mode);
  }

  Result<void> lay_over_origin(const supervisor::ProcessMemory& memory,
                               const std::string& folder) const {
    TRY_LET(target, open_file(in(folder, memory_file), O_WRONLY));
    if (fchmod(target.get(), checkpoint_file_mode) != 0) return fail_errno("protect the memory");
    return copy_written_pages(memory, in(JailView().origin, memory_file),
                              machine().shape.memory_mib * MiB, target);
  }
};

}  // namespace

Task<Result<std::shared_ptr<Vm>>> start_qemu(Host host, Machine machine) {
  if (!machine.origin) {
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
  if (const auto running = co_await vm->run_on(); !running) {
    log::warn("adopt VM {}: {}", machine.id.str(), running.error().message);
  }
  co_return vm;
}

}  // namespace airlock::vmm

#include "vmm/firecracker.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/on_exit.h"
#include "base/workers.h"
#include "model/guest_network.h"
#include "vmm/firecracker_api.h"

namespace airlock::vmm::firecracker {
namespace {

using supervisor::disk_file;
using supervisor::memory_file;
using supervisor::state_file;

constexpr Duration snapshot_patience = 5min;

// The memory as it was when Firecracker last cleared its record of written pages.
struct Baseline {
  std::optional<CheckpointId> checkpoint;  // Without one, the zeros that a boot starts from.
};

class Microvm final : public Vm, public std::enable_shared_from_this<Microvm> {
 public:
  Microvm(const Executor& executor, Host host, Machine machine, supervisor::JailedProcess jailed,
          CloneFile clone)
      : Vm(executor, std::move(host), std::move(machine), std::move(jailed)),
        executor_(executor),
        clone_(clone) {}

  Task<Result<void>> start() {
    std::optional<std::string> ending;
    auto api = open_api();
    auto listening = co_await unless(store(ended(), ending),
                                     with_deadline(api.await_socket(), patient_deadline(20s),
                                                   "Firecracker did not open its socket"));
    if (ending) co_return fail(Code::internal, "{}", *ending);
    CO_TRY(std::move(listening).value());

    for (auto& request : start_requests(machine(), host().disk_rate)) {
      const auto done = co_await api.call(std::move(request), 30s);
      if (!done) co_return co_await explain(done.error());
    }
    baseline_ = Baseline{machine().origin};
    co_return ok();
  }

  // What the last server's snapshots have cleared is not known, so there is no baseline.
  Task<void> take_over() {
    auto api = open_api();
    auto done = co_await api.call(resume_request());
    if (!done) spawn(executor_, insist_on_running(weak_from_this()));
    if (done) done = co_await api.call(limit_disk_request(host().disk_rate));
    // An API that does not answer is no reason to give up a guest that may.
    if (!done) log::warn("adopt VM {}: {}", machine().id.str(), done.error().message);
    co_await offload([&] { discard_snapshot_files(); });
  }

  Task<Result<Fd>> dial() override {
    CO_TRY_LET(socket,
               co_await host().supervisor->connect(machine().id, supervisor::Door::channel));
    last_dialled_ = Fd(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    Fd for_handshake(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!last_dialled_ || !for_handshake) co_return fail_errno("dial the guest");
    AsyncFd stream(executor_, std::move(for_handshake));
    CO_TRY(co_await with_deadline(connect_vsock(stream, guest_network::vsock_port),
                                  patient_deadline(5s),
                                  "the guest's vsock device does not answer"));
    co_return std::move(socket);
  }

  Task<Result<void>> checkpoint(std::string folder) override {
    const auto turn = co_await turn_.lock();
    // Any attempt may clear the record, so only committed() gives the next one a baseline.
    const auto baseline = std::exchange(baseline_, std::nullopt);
    awaits_commit_ = false;
    auto saved = co_await offload([&] { return get_ready(baseline); });
    if (saved) saved = co_await save(baseline ? SnapshotType::diff : SnapshotType::full, folder);
    if (saved) saved = co_await offload([&] { return publish_snapshot(folder); });
    co_await offload([&] { discard_snapshot_files(); });
    awaits_commit_ = saved.has_value();
    co_return saved;
  }

  void committed(const CheckpointId& checkpoint) override {
    if (std::exchange(awaits_commit_, false)) baseline_ = Baseline{checkpoint};
  }

  Task<Result<void>> freeze() override {
    const auto turn = co_await turn_.lock();
    frozen_ = true;
    auto api = open_api();
    co_return co_await api.call(pause_request());
  }

  Task<Result<void>> thaw() override {
    frozen_ = false;
    return resume_between_checkpoints();
  }

 private:
  Api open_api() const { return {host().supervisor, machine().id}; }

  // If Firecracker hung up, how it ended says more than the broken connection does.
  Task<Failure> explain(Error error) {
    if (error.code != Code::unavailable && error.code != Code::not_found) co_return Failure(error);
    const auto ending = co_await unless(sleep_until(patient_deadline(2s)), ended());
    co_return fail(Code::internal, "{}: {}", error.message, ending.value_or("it has not ended"));
  }

  // All that can be done before the guest stops. Firecracker writes a diff over the file that it
  // finds, and a reflink of the disk has to flush it first.
  Result<void> get_ready(const std::optional<Baseline>& baseline) const {
    TRY(sync_path(own_file(disk_file)));
    TRY(make_own_file(own_file(state_file), 0));
    const auto memory = own_file(memory_file);
    if (!baseline || !baseline->checkpoint)
      return make_own_file(memory, machine().shape.memory_mib * MiB);
    TRY(remove_tree(memory));
    return clone_(checkpoint_file(*baseline->checkpoint, memory_file), memory, own_file_mode);
  }

  Task<Result<void>> save(SnapshotType type, std::string folder) {
    OnExit if_still_paused([&] { spawn(executor_, insist_on_running(weak_from_this())); });
    auto api = open_api();
    const Deadline began = steady_now();
    const auto saved = co_await pause_and_snapshot(api, type, folder);
    const auto resumed = frozen_ ? ok() : co_await api.call(resume_request());
    set_last_stop(steady_now() - began);
    if (resumed) if_still_paused.dismiss();
    co_return saved ? resumed : saved;
  }

  Task<Result<void>> pause_and_snapshot(Api& api, SnapshotType type, std::string folder) {
    CO_TRY(co_await api.call(pause_request()));
    // A snapshot makes the guest forget its vsock connections, but our end is not told, and would
    // wait for ever.
    OnExit hang_up([&] { shutdown(std::exchange(last_dialled_, {}).get(), SHUT_RDWR); });
    CO_TRY(co_await api.call(snapshot_request(type), snapshot_patience));
    co_return co_await offload([&] { return publish(disk_file, folder); });
  }

  // For a VM that may be left paused: by a Firecracker that is still busy with a snapshot which we
  // gave up on, or by a caller who gave up on us.
  static Task<void> insist_on_running(std::weak_ptr<Microvm> weak) {
    const auto deadline = patient_deadline(2 * snapshot_patience);
    for (Duration pause = 10ms;; pause = std::min<Duration>(2 * pause, 5s)) {
      auto vm = weak.lock();
      if (!vm) co_return;
      const auto resumed = co_await vm->resume_between_checkpoints();
      if (resumed || resumed.error().code == Code::not_found) co_return;
      if (steady_now() > deadline) {
        log::error("VM {} stays paused: {}", vm->machine().id.str(), resumed.error().message);
        co_return;
      }
      vm.reset();
      co_await sleep_for(pause);
    }
  }

  Task<Result<void>> resume_between_checkpoints() {
    const auto turn = co_await turn_.lock();
    if (frozen_) co_return ok();
    auto api = open_api();
    co_return co_await api.call(resume_request());
  }

  Result<void> publish(std::string_view name, const std::string& folder) const {
    return clone_(own_file(name), fmt::format("{}/{}", folder, name), checkpoint_file_mode);
  }

  Result<void> publish_snapshot(const std::string& folder) const {
    TRY(publish(state_file, folder));
    return publish(memory_file, folder);
  }

  // They would hold on to the blocks of a checkpoint after it has been deleted.
  void discard_snapshot_files() const {
    for (const auto name : {state_file, memory_file}) ::unlink(own_file(name).c_str());
  }

  Executor executor_;
  CloneFile clone_;
  Mutex turn_;
  std::optional<Baseline> baseline_;
  bool awaits_commit_ = false;
  bool frozen_ = false;
  Fd last_dialled_;
};

}  // namespace

Task<Result<std::shared_ptr<Vm>>> start(Host host, Machine machine, CloneFile clone) {
  CO_TRY_LET(jailed, co_await host.supervisor->launch(machine, host.disk_rate));
  auto vm =
      std::make_shared<Microvm>(co_await this_executor, host, machine, std::move(jailed), clone);
  CO_TRY(co_await vm->start());
  co_return vm;
}

Task<Result<std::shared_ptr<Vm>>> adopt(Host host, Machine machine,
                                        supervisor::JailedProcess jailed, CloneFile clone) {
  auto vm =
      std::make_shared<Microvm>(co_await this_executor, host, machine, std::move(jailed), clone);
  co_await vm->take_over();
  co_return vm;
}

}  // namespace airlock::vmm::firecracker

namespace airlock::vmm {

Task<Result<std::shared_ptr<Vm>>> start_firecracker(Host host, Machine machine) {
  return firecracker::start(std::move(host), std::move(machine), reflink);
}

Task<Result<std::shared_ptr<Vm>>> adopt_firecracker(Host host, Machine machine,
                                                    supervisor::JailedProcess jailed) {
  return firecracker::adopt(std::move(host), std::move(machine), std::move(jailed), reflink);
}

}  // namespace airlock::vmm

#include "node/instance.h"

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/workers.h"
#include "channel/command.h"
#include "node/egress/gateways.h"
#include "storage/checkpoints.h"
#include "storage/vm_folders.h"

namespace airlock::node {
namespace {

// The time that an activation carries is late by however long it took to arrive.
constexpr auto clock_tolerance = 100ms;
constexpr int activation_attempts = 3;

pb::StartProcess login_shell(const std::string& user, const std::string& line) {
  pb::StartProcess start;
  start.set_user(user);
  start.set_end_at_exit(true);
  start.mutable_command()->set_program("/bin/bash");
  for (const auto* argument : {"-l", "-c", line.c_str()})
    start.mutable_command()->add_arguments(argument);
  return start;
}

}  // namespace

Source template_source(const Layout& layout, const CheckpointId& checkpoint) {
  return {.disk = storage::checkpoint_disk(layout, checkpoint),
          .checkpoint = checkpoint,
          .root = checkpoint};
}

Task<Result<void>> Instance::launch(Source source) {
  source_ = std::move(source);
  CO_TRY(co_await offload([&] {
    return storage::make_vm_folder(host_.layout, machine_, source_.disk, source_.names);
  }));
  if (!machine_.origin) source_.hold.reset();
  CO_TRY_LET(vm, co_await vmm::start(host_.for_vmm(), machine_));
  gateway_->start(co_await this_executor, GatewayKeeper::Start::fresh);
  attach(co_await this_executor, std::move(vm));
  spawn(co_await this_executor, sync_disk(shared_from_this()));
  co_return ok();
}

Task<Result<void>> Instance::adopt(const storage::VmRecord& record) {
  source_ = {.checkpoint = machine_.origin, .root = record.root};
  if (machine_.origin) source_.hold = co_await host_.shelf->hold(*machine_.origin);
  auto vm = co_await vmm::adopt(host_.for_vmm(), machine_);
  if (!vm && vm.error().code != Code::not_found) co_return Failure(vm.error());
  if (vm) {
    gateway_->start(co_await this_executor, GatewayKeeper::Start::adopt);
    attach(co_await this_executor, std::move(*vm));
  } else {
    declare_dead("the VMM ended, or the host restarted, while no server was running");
  }
  co_return ok();
}

void Instance::attach(const Executor& executor, std::shared_ptr<vmm::Vm> vm) {
  vm_ = std::move(vm);
  channel_ = channel::Client::start(executor, [vm = vm_] { return vm->dial(); });
  if (hung_up_) channel_->close(*hung_up_);
  spawn(executor, watch(shared_from_this()));
}

Task<void> Instance::watch(std::shared_ptr<Instance> self) {
  self->declare_dead(co_await self->vm_->ended());
}

void Instance::declare_dead(std::string why) {
  if (hung_up_) return;
  death_ = why;
  hang_up(std::move(why));
  if (tell_of_death_) tell_of_death_();
}

void Instance::hang_up(std::string reason) {
  if (hung_up_) return;
  hung_up_ = reason;
  if (channel_) channel_->close(std::move(reason));
  hanging_up_.notify_all();
}

Task<void> Instance::until_hung_up() {
  while (!hung_up_) co_await hanging_up_.wait();
}

std::shared_ptr<void> Instance::disturb() {
  ++disturbances_;
  return {this, [this](void*) {
            --disturbances_;
            last_disturbed_ = steady_now();
          }};
}

Task<Result<void>> Instance::freeze() {
  frozen_ = disturb();
  return vm_->freeze();
}

Task<Result<void>> Instance::thaw() {
  if (!std::exchange(frozen_, nullptr)) co_return ok();
  const auto thawed = co_await vm_->thaw();
  if (!thawed) declare_dead("the VMM would not run on: " + thawed.error().message);
  co_return thawed;
}

Result<std::unique_ptr<channel::Stream>> Instance::open() {
  if (hung_up_) return fail(Code::gone, "{}", *hung_up_);
  return channel_->open();
}

Task<Result<void>> Instance::send_activation(std::optional<pb::Identity> identity) {
  if (hung_up_) co_return fail(Code::gone, "{}", *hung_up_);
  CO_TRY(co_await channel_->greeted());
  pb::Request request;
  auto& activate = *request.mutable_activate();
  activate.set_entropy(random_bytes(64));
  activate.set_restored(machine_.origin && source_.names);
  if (identity) *activate.mutable_identity() = std::move(*identity);
  for (int attempt = 0; attempt < activation_attempts; ++attempt) {
    const auto prompt = deadline_in(clock_tolerance);
    activate.set_unix_ns(std::chrono::system_clock::now().time_since_epoch() / 1ns);
    CO_TRY(co_await call(*this, request));
    if (steady_now() < prompt) break;
  }
  co_return ok();
}

Task<Result<void>> Instance::activate(std::optional<pb::Identity> identity, Deadline deadline) {
  auto activated = co_await with_deadline(send_activation(std::move(identity)), deadline, "");
  if (!activated && activated.error().code == Code::timeout) {
    co_return fail(Code::timeout, "the guest did not answer in time{}", vm_->last_words());
  }
  co_return activated;
}

Task<Result<void>> Instance::assign(storage::Tenant tenant) {
  const storage::VmRecord record{machine_, std::move(tenant), source_.root};
  CO_TRY(co_await offload([&] { return storage::write_vm_record(host_.layout, record); }));
  spawn(co_await this_executor, sync_record(shared_from_this()));
  co_return ok();
}

// The guest's first fsync would do this too, so no call waits for it. Done while the VMM loads, it
// leaves the sync of the record little to write.
Task<void> Instance::sync_disk(std::shared_ptr<Instance> self) {
  const auto disk = storage::vm_disk(self->host_.layout, self->machine_.id);
  const auto synced = co_await offload([&] { return sync_path(disk); });
  if (!synced && !self->hung_up_) log::warn("{}", synced.error().message);
}

// Off the path of a create.
Task<void> Instance::sync_record(std::shared_ptr<Instance> self) {
  const auto synced = co_await self->until_recorded();
  if (!synced && !self->hung_up_) log::warn("{}", synced.error().message);
}

Task<Result<void>> Instance::until_recorded() {
  if (recorded_) co_return ok();
  const auto turn = co_await folder_.lock();
  if (recorded_ || hung_up_) co_return ok();
  CO_TRY(co_await offload([&] { return storage::sync_vm_record(host_.layout, machine_.id); }));
  recorded_ = true;
  co_return ok();
}

Task<Result<void>> Instance::end_vmm() {
  hang_up("the sandbox was killed");
  co_await gateway_->stop();
  if (vm_) co_return co_await vm_->kill();
  // It may have ended while no server ran, and left its jail.
  CO_TRY(co_await host_.supervisor->remove(machine_.id));
  co_return ok();
}

Task<Result<void>> Instance::destroy() {
  CO_TRY(co_await end_vmm());
  const auto turn = co_await folder_.lock();
  co_return co_await offload([&] { return storage::remove_vm_folder(host_.layout, machine_.id); });
}

Task<Result<std::string>> Instance::set_aside() {
  CO_TRY(co_await end_vmm());
  const auto turn = co_await folder_.lock();
  co_return co_await offload(
      [&] { return storage::set_vm_folder_aside(host_.layout, machine_.id); });
}

Task<Result<void>> call(Instance& instance, pb::Request request) {
  CO_TRY_LET(stream, instance.open());
  CO_TRY(co_await channel::send_request(*stream, request));
  stream->finish();
  CO_TRY(co_await channel::receive_reply(*stream, pb::Reply::kDone));
  co_return ok();
}

Task<Result<void>> await_boot(Instance& instance, std::optional<pb::Identity> identity) {
  // On KVM a boot takes a second, and one that never ends is how a broken KVM shows.
  const auto boot_time = instance.machine().backend == Backend::qemu_emulated ? 3min : 30s;
  return instance.activate(std::move(identity), patient_deadline(boot_time));
}

Task<Result<void>> trust_gateways(Instance& instance, const Host& host) {
  pb::Request request;
  request.mutable_trust()->set_certificate(host.gateways->authority().certificate());
  return with_deadline(call(instance, request), patient_deadline(60s),
                       "the guest did not answer in time");
}

Task<Result<void>> run_line(Instance& instance, std::string user, std::string line,
                            Terminal terminal) {
  constexpr size_t quoted_bytes = 1000;
  auto start = login_shell(user, line);
  if (terminal == Terminal::with) {
    start.mutable_terminal()->set_columns(80);
    start.mutable_terminal()->set_rows(24);
  }
  CO_TRY_LET(stream, instance.open());
  CO_TRY(co_await channel::start_process(*stream, std::move(start)));
  std::string tail;
  const auto ended =
      co_await channel::follow_process(*stream, [&](std::string_view output) -> Task<void> {
        tail += output;
        tail.erase(0, tail.size() - std::min(tail.size(), quoted_bytes));
        co_return;
      });
  if (ended) co_return ok();
  co_return fail(ended.error().code, "`{}` failed in the guest: {}{}{}", line,
                 ended.error().message, tail.empty() ? "" : ": ", printable(trim(tail)));
}

Task<Result<void>> begin_startup(Instance& instance, Startup startup) {
  auto start = login_shell(startup.user, startup.command);
  start.mutable_command()->set_folder(startup.folder);
  CO_TRY_LET(stream, instance.open());
  CO_TRY(co_await with_deadline(channel::start_process(*stream, std::move(start)),
                                patient_deadline(60s), "the guest did not answer in time"));
  co_return ok();
}

}  // namespace airlock::node

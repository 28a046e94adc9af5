#include "node/recorder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "base/file.h"
#include "base/workers.h"
#include "node/origins.h"
#include "storage/checkpoints.h"
#include "storage/extents.h"
#include "storage/vm_folders.h"
#include "vmm/choice.h"

namespace airlock::node {
namespace {

constexpr Duration answering_time = 10s;
constexpr Duration flushing_time = 30s;

Task<Result<void>> flush(Instance& instance) {
  pb::Request request;
  request.mutable_sync();
  return with_deadline(call(instance, request), patient_deadline(flushing_time),
                       "it did not flush its disk in time");
}

Task<Result<void>> ping(Instance& instance) {
  pb::Request request;
  request.mutable_ping();
  return with_deadline(call(instance, request), patient_deadline(answering_time),
                       "it answers nothing");
}

// Any later write changes it. File times move in ticks, so a fresh one is waited out.
std::optional<int64_t> version_of(const std::string& path) {
  constexpr auto tick = 11ms;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  const auto written = std::chrono::seconds(status.st_mtim.tv_sec) +
                       std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  const auto age = wall_now().time_since_epoch() - written;
  if (age < tick) std::this_thread::sleep_for(std::min<Duration>(tick - age, tick));
  return written.count();
}

}  // namespace

std::string Recorder::live_disk() const {
  return storage::vm_disk(host_.layout, instance_->machine().id);
}

Task<bool> Recorder::has_changed(Contents contents) {
  const auto& mark = contents == Contents::full ? last_full_ : last_;
  if (!mark) co_return true;
  if (contents == Contents::full && instance_->activity().last_use() >= mark->at) co_return true;
  // A guest that does not answer writes nothing either.
  if (co_await ping(*instance_)) std::ignore = co_await flush(*instance_);
  const auto version = co_await offload([&] { return version_of(live_disk()); });
  co_return !version || version != mark->disk_version;
}

// Has the guest write out its files, so that the disk is whole without the memory. Gives whether
// the guest answered.
Task<Result<bool>> Recorder::settle_guest(const TakeCheckpoint& request) {
  if (request.purpose == Purpose::salvage) co_return true;
  const auto answered = co_await ping(*instance_);
  const auto flushed = answered ? co_await flush(*instance_) : answered;
  const bool drops_memory = request.purpose == Purpose::pause && request.contents == Contents::disk;
  if ((!answered && request.needs_healthy_guest) || (!flushed && drops_memory)) {
    co_return fail(Code::unavailable, "the guest is not well: {}", flushed.error().message);
  }
  if (instance_->hung_up()) co_return fail(Code::gone, "{}", *instance_->hung_up());
  co_return answered.has_value();
}

storage::Manifest Recorder::manifest_for(const TakeCheckpoint& request) const {
  const auto& machine = instance_->machine();
  const auto& earlier = request.contents == Contents::full ? last_full_ : last_;
  return {.backend = machine.backend,
          .runtime = machine.runtime,
          .shape = machine.shape,
          .machine_version = machine.version,
          .cpu = vmm::cpu_signature(),
          .contents = request.contents,
          .sandbox = request.sandbox,
          .parent = earlier ? earlier->checkpoint : instance_->source().checkpoint,
          .root = instance_->source().root};
}

Task<Result<std::string>> Recorder::begin_draft(const TakeCheckpoint& request) {
  CO_TRY_LET(draft,
             co_await offload([&] { return storage::draft_checkpoint(host_.layout, request.id); }));
  if (request.contents == Contents::full) CO_TRY(co_await instance_->vm().begin_checkpoint(draft));
  co_return std::move(draft);
}

Task<Result<TakenCheckpoint>> Recorder::write(const TakeCheckpoint& request, Mark& mark) {
  std::optional<Result<bool>> answered;
  std::optional<Result<std::string>> drafted;
  co_await both(store(settle_guest(request), answered), store(begin_draft(request), drafted));
  CO_TRY(*answered);
  CO_TRY_LET(draft, std::move(*drafted));

  const Layout& layout = host_.layout;
  const bool full = request.contents == Contents::full;
  // Only now, or a client whose checkpoints are refused would keep excusing a guest that hangs.
  const auto disturbance = full ? instance_->disturb() : nullptr;
  TakenCheckpoint taken{.guest_answered = **answered};
  const auto in_draft = [&](std::string_view name) { return fmt::format("{}/{}", draft, name); };
  mark.at = steady_now();
  CO_TRY(co_await offload([&]() -> Result<void> {
    // A reflink keeps the guest's writes waiting while it flushes, so little is left to it.
    TRY(sync_path(live_disk()));
    taken.added_bytes = storage::unshared_bytes(live_disk()).value_or(0);
    if (request.purpose == Purpose::run_on) mark.disk_version = version_of(live_disk());
    return ok();
  }));
  if (request.purpose == Purpose::pause) CO_TRY(co_await instance_->freeze());
  if (full) {
    CO_TRY(co_await instance_->vm().checkpoint(draft));
    taken.runtime = instance_->machine().runtime;
    taken.machine = machine_of(instance_->machine().backend, instance_->machine().version);
    taken.stopped_for = duration_cast<std::chrono::microseconds>(instance_->vm().last_stop());
  }
  CO_TRY(co_await offload([&, manifest = manifest_for(request)]() -> Result<void> {
    // A reflink is of one instant, so the disk alone needs no stop.
    if (!full) TRY(reflink(live_disk(), in_draft(supervisor::disk_file), 0444));
    // A loss of power may have taken the names, and a disk alone has no need of them.
    const auto names = layout.vm_names(instance_->machine().id);
    TRY(open_file(names, O_WRONLY | O_CREAT));
    TRY(reflink(names, in_draft(storage::names_file), 0400));
    TRY(storage::commit_checkpoint(layout, request.id, manifest));
    const auto memory =
        fmt::format("{}/{}", layout.checkpoint(request.id), supervisor::memory_file);
    if (full) taken.added_bytes += storage::unshared_bytes(memory).value_or(0);
    return ok();
  }));
  co_return taken;
}

Task<Result<TakenCheckpoint>> Recorder::take(TakeCheckpoint request) {
  if (request.purpose == Purpose::salvage) CO_TRY(co_await instance_->end_vmm());
  auto hold = co_await host_.shelf->hold(request.id);
  Mark mark{request.id};
  const bool full = request.contents == Contents::full;
  auto taken = co_await write(request, mark);
  if (!taken) {
    std::ignore =
        co_await offload([&] { return storage::abandon_checkpoint(host_.layout, request.id); });
    std::ignore = co_await instance_->thaw();
    co_return instance_->hung_up() ? fail(Code::gone, "{}", *instance_->hung_up()) : taken;
  }
  last_ = mark;
  if (full) {
    instance_->vm().committed(request.id);
    baseline_ = std::move(hold);
    last_full_ = mark;
  }
  co_return taken;
}

}  // namespace airlock::node

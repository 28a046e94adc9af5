#include "node/origins.h"

#include "base/file.h"
#include "base/workers.h"
#include "storage/checkpoints.h"
#include "vmm/choice.h"

namespace airlock::node {
namespace {

// Code::conflict, naming the difference, unless a VMM like `here` can take up that memory.
Result<void> check_restorable(const storage::Manifest& taken, const storage::Manifest& here) {
  const auto differs = [](auto what, const auto& then, const auto& now) {
    return fail(Code::conflict, "it was taken with the {} {}, and this node has {}", what, then,
                now);
  };
  if (taken.backend != here.backend) {
    return differs("VMM", to_string(taken.backend), to_string(here.backend));
  }
  if (taken.cpu != here.cpu) return differs("CPU", printable(taken.cpu), here.cpu);
  if (!supervisor::is_known_machine_version(taken.machine_version)) {
    return differs("machine version", taken.machine_version, here.machine_version);
  }
  return ok();
}

}  // namespace

Task<Result<Blueprint>> open_origin(const Host& host, Archiver& archiver,
                                    const BootedTemplate& base, Origin origin) {
  const CheckpointId& id = origin.checkpoint;
  auto hold = co_await host.shelf->hold(id);
  CO_TRY(co_await archiver.fetch(id));
  CO_TRY_LET(manifest, co_await offload([&] { return storage::read_manifest(host.layout, id); }));
  Blueprint blueprint{
      {VmId::generate(), base.backend, base.runtime, manifest.shape},
      {.disk = storage::checkpoint_disk(host.layout, id),
       .names = fmt::format("{}/{}", host.layout.checkpoint(id), storage::names_file),
       .checkpoint = id,
       .root = manifest.root,
       .hold = std::move(hold)}};
  if (origin.contents == Contents::disk) co_return blueprint;

  auto usable = check_restorable(
      manifest, {.backend = base.backend, .runtime = base.runtime, .cpu = vmm::cpu_signature()});
  if (usable && !co_await offload([&] { return exists(host.layout.runtime(manifest.runtime)); })) {
    usable = fail(Code::conflict, "this node lacks its runtime, {}", manifest.runtime.str());
  }
  if (!usable) {
    co_return fail(Code::conflict,
                   "the memory of checkpoint {} cannot be restored: {}; a sandbox that is paused "
                   "at it can still be resumed without its memory, from the disk",
                   id.str(), usable.error().message);
  }
  blueprint.machine.runtime = manifest.runtime;
  blueprint.machine.origin = id;
  blueprint.machine.version = manifest.machine_version;
  co_return blueprint;
}

std::string machine_of(Backend backend, int64_t machine_version) {
  static const std::string cpu = vmm::cpu_signature();
  return fmt::format("{} (machine version {}) on {}", to_string(backend), machine_version, cpu);
}

std::vector<std::string> machines_of(Backend backend) {
  std::vector<std::string> machines;
  for (auto version = supervisor::oldest_machine_version; version <= supervisor::machine_version;
       ++version) {
    machines.push_back(machine_of(backend, version));
  }
  return machines;
}

}  // namespace airlock::node

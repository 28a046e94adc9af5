#include "node/leftovers.h"

#include <algorithm>

#include "base/file.h"
#include "base/log.h"
#include "base/workers.h"
#include "storage/checkpoints.h"
#include "storage/vm_folders.h"
#include "supervisor/assets.h"
#include "supervisor/jails.h"

namespace airlock::node {
namespace {

Result<std::set<VmId>> list_vms(const Layout& layout) {
  TRY_LET(folders, storage::list_vm_folders(layout));
  TRY_LET(jails, supervisor::list_jails(layout));
  std::set<VmId> vms(folders.begin(), folders.end());
  vms.insert(jails.begin(), jails.end());
  return vms;
}

Task<Result<void>> clear_away(const Host& host, const VmId& vm,
                              const Result<storage::VmRecord>& record) {
  CO_TRY(co_await host.supervisor->remove(vm));
  if (record || record.error().code == Code::not_found) {
    co_return co_await offload([&] { return storage::remove_vm_folder(host.layout, vm); });
  }
  CO_TRY_LET(place,
             co_await offload([&] { return storage::set_vm_folder_aside(host.layout, vm); }));
  log::warn("{}; the VM's disk is kept in {}", record.error().message, place);
  co_return ok();
}

Result<std::set<CheckpointId>> list_templates(const Layout& layout) {
  TRY_LET(checkpoints, storage::list_checkpoints(layout));
  std::set<CheckpointId> templates;
  for (const auto& checkpoint : checkpoints) {
    const auto manifest = storage::read_manifest(layout, checkpoint);
    if (manifest && !manifest->sandbox) templates.insert(checkpoint);
  }
  return templates;
}

// Whether today's backend, runtime and images would make it again.
bool is_current(const Host& host, const BootedTemplate& base, const CheckpointId& checkpoint) {
  const auto manifest = storage::read_manifest(host.layout, checkpoint);
  return manifest && std::ranges::any_of(built_in_templates(base.backend), [&](const auto& each) {
           const auto image = supervisor::installed_image(host.layout, each.name);
           return image && checkpoint == checkpoint_of(host, base.backend, base.runtime,
                                                       manifest->shape, *image);
         });
}

}  // namespace

Task<Result<std::vector<storage::VmRecord>>> clear_unassigned(Host host) {
  CO_TRY(co_await offload([&] { return storage::remove_unfinished_checkpoints(host.layout); }));
  CO_TRY_LET(vms, co_await offload([&] { return list_vms(host.layout); }));
  std::vector<storage::VmRecord> assigned;
  for (const auto& vm : vms) {
    const auto record = co_await offload([&] { return storage::read_vm_record(host.layout, vm); });
    if (!record && record.error().code == Code::unsupported) co_return Failure(record.error());
    if (record && record->tenant) {
      assigned.push_back(*record);
    } else {
      CO_TRY(co_await clear_away(host, vm, record));
    }
  }
  co_return assigned;
}

Task<Result<std::vector<Adopted>>> adopt_leftovers(Host host) {
  CO_TRY_LET(records, co_await clear_unassigned(host));
  std::ranges::sort(records, std::greater(), [](const auto& each) { return each.tenant->epoch; });
  std::set<SandboxId> seen;
  std::vector<Adopted> adopted;
  for (const auto& record : records) {
    // A loss of power can undo the removal of a sandbox's earlier VM.
    if (!seen.insert(record.tenant->sandbox).second) {
      CO_TRY(co_await clear_away(host, record.machine.id, record));
      continue;
    }
    adopted.push_back({*record.tenant, std::make_shared<Instance>(host, record.machine)});
    adopted.back().instance->gateway()->assign(record.tenant->sandbox);
    CO_TRY(co_await adopted.back().instance->adopt(record));
  }
  co_return adopted;
}

Task<Result<std::set<CheckpointId>>> find_templates(Host host) {
  co_return co_await offload([&] { return list_templates(host.layout); });
}

Task<Result<void>> collect_unused(Host host, const BootedTemplate& base,
                                  const std::vector<Adopted>& adopted,
                                  const std::set<CheckpointId>& templates,
                                  std::vector<RuntimeId> runtimes) {
  for (const auto& each : templates) {
    if (each == base.checkpoint) continue;
    if (!co_await offload([&] { return is_current(host, base, each); })) {
      CO_TRY(co_await host.shelf->remove(each));
    }
  }
  runtimes.push_back(base.runtime);
  for (const auto& each : adopted) runtimes.push_back(each.instance->machine().runtime);
  CO_TRY_LET(installed, co_await offload([&] { return list_folder(host.layout.runtimes()); }));
  for (const auto& runtime : parse_ids<RuntimeId>(installed)) {
    if (std::ranges::count(runtimes, runtime) > 0) continue;
    CO_TRY(co_await host.supervisor->discard_runtime(runtime));
  }
  co_return ok();
}

}  // namespace airlock::node

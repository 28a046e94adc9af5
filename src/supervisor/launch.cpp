#include "supervisor/launch.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/units.h"

namespace airlock::supervisor {
namespace {

Result<Fd> open_folder(const Layout& layout, const std::string& path) {
  return open_in_data_directory(layout, path, O_RDONLY | O_DIRECTORY);
}

Result<std::vector<Graft>> make_grafts(const Layout& layout, const Machine& machine,
                                       const Fd& own) {
  std::vector<Graft> grafts;
  const auto graft = [&](const Fd& folder, const std::string& place, uint64_t denied) {
    Fd tree(open_tree(folder.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
    mount_attr attributes{.attr_set = denied | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                          .attr_clr = MOUNT_ATTR_NOEXEC & ~denied,
                          .propagation = MS_PRIVATE};
    if (!tree ||
        mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0) {
      return Result<void>(fail_errno("prepare {} for the jail", place));
    }
    grafts.push_back({std::move(tree), place});
    return ok();
  };
  const JailView view;
  const auto runtime = layout.runtime(machine.runtime);
  TRY(graft(own, view.own, MOUNT_ATTR_NOEXEC));
  TRY_LET(guest, open_folder(layout, runtime + "/guest"));
  TRY(graft(guest, view.guest, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC));
  if (machine.origin) {
    TRY_LET(origin, open_folder(layout, layout.checkpoint(*machine.origin)));
    TRY(graft(origin, view.origin, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC));
  }
  if (machine.backend != Backend::firecracker) {
    TRY_LET(qemu, open_folder(layout, runtime + "/qemu/usr"));
    TRY(graft(qemu, view.qemu, MOUNT_ATTR_RDONLY));
  }
  return grafts;
}

// The files stay the service's, and the VMM reaches them by its group.
Result<void> share_files(const Fd& own, gid_t group) {
  constexpr auto same_owner = static_cast<uid_t>(-1);
  if (fchown(own.get(), same_owner, group) != 0 || fchmod(own.get(), S_ISGID | 0750) != 0) {
    return fail_errno("share a VM's folder with its VMM");
  }
  for (const auto name : {disk_file, memory_file, state_file}) {
    const auto file = open_beneath(own.get(), std::string(name), O_PATH);
    if (!file && file.error().code == Code::not_found) continue;
    if (!file) return Failure(file.error());
    struct stat status{};
    if (fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) {
      return fail(Code::forbidden, "a VM's {} is not a plain file", name);
    }
    if (fchownat(file->get(), "", same_owner, group, AT_EMPTY_PATH) != 0) {
      return fail_errno("share a VM's {} with its VMM", name);
    }
  }
  return {};
}

}  // namespace

Result<Fd> launch_vmm(const Layout& layout, const Machine& machine, DiskRate rate, const Fd& cgroup,
                      const Recorder& record) {
  TRY_LET(own, open_folder(layout, layout.vm_files(machine.id)));
  TRY_LET(grafts, make_grafts(layout, machine, own));
  const auto become = [&](uid_t uid) {
    const Jail jail{layout, machine, rate, std::move(grafts), uid};
    return machine.backend == Backend::firecracker ? become_firecracker(jail) : become_qemu(jail);
  };
  return spawn_jailed(
      {.network = Spawn::Network::own,
       .cgroup = cgroup,
       .largest_file = std::max(machine.shape.disk_mib, machine.shape.memory_mib) * MiB,
       .open_files = 2048,
       .threads = max_threads(machine.shape),
       .record = record,
       .prepare = [&](uid_t uid) { return share_files(own, uid); },
       .become = become});
}

}  // namespace airlock::supervisor

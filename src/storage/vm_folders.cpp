#include "storage/vm_folders.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/program.h"
#include "base/units.h"

namespace airlock::storage {
namespace {

std::string record_path(const Layout& layout, const VmId& vm) {
  return layout.vm(vm) + "/record.json";
}

Result<void> grow_disk(const std::string& path, const Shape& shape) {
  TRY_LET(disk, open_file(path, O_WRONLY | O_CREAT));
  TRY_LET(size, file_size(disk.get()));
  const auto wanted = static_cast<off_t>(std::max<uint64_t>(size, shape.disk_mib * MiB));
  if (fchmod(disk.get(), 0660) != 0 || ftruncate(disk.get(), wanted) != 0) {
    return fail_errno("make room in {}", path);
  }
  return ok();
}

// The file is sparse, so its inode tables and journal read as zeros without being written.
Result<std::string> format_disk(const std::string& path) {
  return run_program({"/sbin/mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0", "-E",
                      "assume_storage_prezeroed=1,root_owner=0:0", path},
                     patient_deadline(60s));
}

}  // namespace

Result<void> make_vm_folder(const Layout& layout, const supervisor::Machine& machine,
                            const std::string& disk, const std::optional<std::string>& names) {
  TRY(make_folder(layout.vm(machine.id), 0700));
  TRY(make_folder(layout.vm_files(machine.id), 0700));
  const std::string own_disk = vm_disk(layout, machine.id);
  if (!disk.empty()) TRY(reflink(disk, own_disk, 0660));
  if (!machine.origin) TRY(grow_disk(own_disk, machine.shape));
  if (disk.empty()) TRY(format_disk(own_disk));
  if (names) TRY(reflink(*names, layout.vm_names(machine.id), 0600));
  TRY(open_file(layout.vm_names(machine.id), O_WRONLY | O_CREAT));
  return write_vm_record(layout, {machine});
}

Result<void> write_vm_record(const Layout& layout, const VmRecord& record) {
  return replace_file(record_path(layout, record.machine.id), serialize(record), 0600,
                      Durability::survives_process);
}

// On btrfs and XFS, syncing a new file also syncs its name and the folders above it.
Result<void> sync_vm_record(const Layout& layout, const VmId& vm) {
  return sync_path(record_path(layout, vm));
}

std::string vm_disk(const Layout& layout, const VmId& vm) {
  return fmt::format("{}/{}", layout.vm_files(vm), supervisor::disk_file);
}

Result<VmRecord> read_vm_record(const Layout& layout, const VmId& vm) {
  TRY_LET(text, read_file(record_path(layout, vm)));
  // The power failed before it was synced, and until then no call reaches the guest.
  if (text.empty()) return fail(Code::not_found, "{} is empty", record_path(layout, vm));
  auto record = parse_vm_record(vm, text);
  if (!record) return wrap(record.error(), "read {}", record_path(layout, vm));
  return record;
}

Result<std::vector<VmId>> list_vm_folders(const Layout& layout) {
  return list_folder(layout.vms()).map(&parse_ids<VmId>);
}

Result<void> remove_vm_folder(const Layout& layout, const VmId& vm) {
  return remove_tree(layout.vm(vm));
}

Result<std::string> set_vm_folder_aside(const Layout& layout, const VmId& vm) {
  auto path = layout.set_aside() + "/" + vm.str();
  TRY(rename_path(layout.vm(vm), path));
  TRY(sync_path(layout.set_aside()));
  return path;
}

}  // namespace airlock::storage

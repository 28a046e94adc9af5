#pragma once

#include <string>
#include <vector>

#include "model/layout.h"
#include "storage/records.h"

// Each VM's folder in the pool: its record, and the files that its VMM sees. All of these block.
namespace airlock::storage {

// The VM's disk is a reflink of `disk`, and its table of names one of `names`, or empty. A disk
// that is to be booted grows to the machine's size, and with no `disk` it is an empty filesystem.
Result<void> make_vm_folder(const Layout& layout, const supervisor::Machine& machine,
                            const std::string& disk,
                            const std::optional<std::string>& names = std::nullopt);

// Survives a crash of the server at once, and one of the host after sync_vm_record().
Result<void> write_vm_record(const Layout& layout, const VmRecord& record);
Result<void> sync_vm_record(const Layout& layout, const VmId& vm);

std::string vm_disk(const Layout& layout, const VmId& vm);

// Code::not_found if the folder was never finished, or is partly removed.
Result<VmRecord> read_vm_record(const Layout& layout, const VmId& vm);

Result<std::vector<VmId>> list_vm_folders(const Layout& layout);
Result<void> remove_vm_folder(const Layout& layout, const VmId& vm);

// Moves it where nothing removes it, and gives its new path.
Result<std::string> set_vm_folder_aside(const Layout& layout, const VmId& vm);

}  // namespace airlock::storage

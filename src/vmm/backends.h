#pragma once

#include "vmm/vmm.h"

// What vmm.cpp needs of each backend.
namespace airlock::vmm {

// For what a VMM writes, and for what it must never write again.
inline constexpr mode_t own_file_mode = 0660;
inline constexpr mode_t checkpoint_file_mode = 0444;

// Makes a sparse file for the VMM to write, in place of any that is there. Blocks.
Result<void> make_own_file(const std::string& path, uint64_t size);

// After a failure, the caller takes the jail down.
Task<Result<std::shared_ptr<Vm>>> start_qemu(Host host, Machine machine);
Task<Result<std::shared_ptr<Vm>>> start_firecracker(Host host, Machine machine);

// The last server may have died in the middle of a checkpoint, with the VM stopped.
Task<Result<std::shared_ptr<Vm>>> adopt_qemu(Host host, Machine machine,
                                             supervisor::JailedProcess jailed);
Task<Result<std::shared_ptr<Vm>>> adopt_firecracker(Host host, Machine machine,
                                                    supervisor::JailedProcess jailed);

}  // namespace airlock::vmm

#pragma once

#include "vmm/backends.h"

namespace airlock::vmm::firecracker {

// reflink(), except in tests on a filesystem that cannot.
using CloneFile = Result<void> (*)(const std::string& from, const std::string& to, mode_t mode);

Task<Result<std::shared_ptr<Vm>>> start(Host host, Machine machine, CloneFile clone);
Task<Result<std::shared_ptr<Vm>>> adopt(Host host, Machine machine,
                                        supervisor::JailedProcess jailed, CloneFile clone);

}  // namespace airlock::vmm::firecracker

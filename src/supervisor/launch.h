#pragma once

#include "supervisor/jail.h"
#include "supervisor/spawn.h"

namespace airlock::supervisor {

// Starts a VMM in its jail, and in the cgroup if one is given. Gives its console.
Result<Fd> launch_vmm(const Layout& layout, const Machine& machine, DiskRate rate, const Fd& cgroup,
                      const Recorder& record);

}  // namespace airlock::supervisor

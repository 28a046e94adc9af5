#pragma once

#include <functional>

#include "supervisor/jail.h"

namespace airlock::supervisor {

// Starts a VMM in its jail, and in the cgroup if one is given. `record` is called with its pid
// before the process does anything, so no VMM ever runs unrecorded. Gives its console.
Result<Fd> launch_jailed(const Layout& layout, const Machine& machine, DiskRate rate,
                         const Fd& cgroup, const std::function<Result<void>(pid_t)>& record);

}  // namespace airlock::supervisor

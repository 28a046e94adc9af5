#pragma once

#include "base/units.h"
#include "model/layout.h"
#include "supervisor/spawn.h"

namespace airlock::supervisor {

// With its sockets' buffers. Its own limits keep it below this.
inline constexpr uint64_t gateway_memory = 512 * MiB;

// A sealed copy of airlock-gateway. It starts as root, and of the server's build, for as long as
// the server runs, whatever becomes of the file meanwhile.
Result<Fd> load_gateway_program();

struct GatewayParts {
  const Fd& program;
  const Fd& vmm;      // A pidfd, for its network namespace.
  const Fd& control;  // Listening.
  const Fd& cgroup;
};

// Starts a VM's gateway with the descriptors of gateway_fds.h. Gives its console.
Result<Fd> launch_gateway(const Layout& layout, const VmId& vm, GatewayParts parts,
                          const Recorder& record);

}  // namespace airlock::supervisor

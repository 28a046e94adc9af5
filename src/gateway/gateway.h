#pragma once

#include "base/fd.h"
#include "base/task.h"

namespace airlock::gateway {

// See supervisor/gateway_fds.h.
struct Descriptors {
  Fd control;
  Fd tcp;
  Fd udp;
  Fd raw;
  Fd names;
};

// Serves one guest, and ends the process if that fails. Until it has been given rights, what the
// guest sends waits in the kernel. While the node is away, the last rights hold, in a
// cluster until its lease runs out.
Task<void> serve(Descriptors descriptors);

}  // namespace airlock::gateway

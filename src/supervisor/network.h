#pragma once

#include <sys/types.h>

#include "base/fd.h"
#include "base/result.h"

// A sandbox's network namespace holds its TAP and no uplink. These act on the caller's namespace.
namespace airlock::supervisor {

// It lasts as long as the namespace, and only `owner` can open it again.
Result<Fd> make_tap(uid_t owner);

// Sends whatever comes from the guest's own address to the sockets below, and drops all else. It
// can be repeated.
Result<void> steer_to_gateway();

// See gateway_fds.h.
struct GuestSockets {
  Fd tcp;
  Fd udp;
  Fd raw;
};
Result<GuestSockets> make_guest_sockets();

}  // namespace airlock::supervisor

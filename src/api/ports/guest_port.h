#pragma once

#include "api/services.h"
#include "net/stream.h"

namespace airlock::api {

enum class Loopback { reached, hidden };

// A TCP connection to a port of a sandbox that the caller may reach, through its channel.
// Code::not_found if nothing listens there, and Code::gone if there is no such sandbox.
Task<Result<net::StreamPtr>> dial_guest(Services& services, SandboxId id, uint16_t port,
                                        Loopback loopback);

// Work that waits on its client would not hear of the sandbox's end.
Task<Result<void>> while_it_runs(Services& services, SandboxId id, Task<Result<void>> work);

}  // namespace airlock::api

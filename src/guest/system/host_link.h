#pragma once

#include "channel/server.h"

namespace airlock::guest {

// Serves the channel on the device that the kernel's command line names. Returns only if it fails.
Task<Result<void>> serve_host(channel::Handler handler);

}  // namespace airlock::guest

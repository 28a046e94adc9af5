#pragma once

#include "base/result.h"

namespace airlock::guest {

// Resets every TCP connection whose other end is outside the guest. After a restore that end is
// gone, and a process that only reads would never find out.
Result<void> reset_outside_connections();

}  // namespace airlock::guest

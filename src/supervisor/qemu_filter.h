#pragma once

#include "base/result.h"

namespace airlock::supervisor {

// QEMU's own seccomp filter lists what is forbidden. This one, beneath it, lists what is allowed.
// Compile it once, before forking, so that no launch pays for that.
Result<void> compile_qemu_filter();
Result<void> install_qemu_filter();

}  // namespace airlock::supervisor

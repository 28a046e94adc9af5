#pragma once

#include <sys/types.h>

#include "base/result.h"
#include "model/layout.h"

namespace airlock::supervisor {

// airlock-gateway starts as root, so that it can load its libraries, and calls this before it reads
// from any descriptor. After it there are no files, no privileges, no new processes or threads, and
// no new sockets but TCP and UDP ones.
Result<void> confine_gateway(const Layout& layout, uid_t uid);

Result<void> install_gateway_filter();

}  // namespace airlock::supervisor

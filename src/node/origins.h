#pragma once

#include "node/archive/archiver.h"
#include "node/blueprint.h"
#include "node/service.h"
#include "node/templates.h"

namespace airlock::node {

// Brings the checkpoint into the pool if it is not there, and sees that this node can run it. A
// disk alone is booted as the template is.
Task<Result<Blueprint>> open_origin(const Host& host, Archiver& archiver,
                                    const BootedTemplate& base, Origin origin);

// All that must be the same for memory to be restored, but the runtime.
std::string machine_of(Backend backend, int64_t machine_version);
// Those that this node can be.
std::vector<std::string> machines_of(Backend backend);

}  // namespace airlock::node

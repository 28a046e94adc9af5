#pragma once

#include "node/archive/depot.h"

namespace airlock::node {

// Brings an uploaded checkpoint into the pool, whole or not at all, and keeps `percent` current.
// What it has in common with a template in the pool is shared, not fetched.
Task<Result<void>> download_checkpoint(Depot& depot, CheckpointId id, int& percent);

}  // namespace airlock::node

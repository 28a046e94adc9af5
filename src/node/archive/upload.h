#pragma once

#include "node/archive/depot.h"

namespace airlock::node {

// As ArchiveService::upload().
Task<Result<void>> upload_checkpoint(Depot& depot, Upload job);

}  // namespace airlock::node

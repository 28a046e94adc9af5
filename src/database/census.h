#pragma once

#include "database/connection.h"

namespace airlock::database {

// How much there is, over all projects.
struct Census {
  int64_t running = 0;
  int64_t paused = 0;
  int64_t in_between = 0;
  int64_t checkpoints = 0;
  int64_t checkpoint_bytes = 0;
  // Of durable sandboxes that are paused, and whose state is in a node's pool alone.
  int64_t awaiting_upload = 0;
  std::optional<WallTime> awaiting_since;
  int64_t builds_under_way = 0;
  int64_t revoked_projects = 0;
};

Result<Census> take_census(Connection& db);

}  // namespace airlock::database

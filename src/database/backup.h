#pragma once

#include <set>
#include <string>

#include "database/connection.h"
#include "model/ids.h"

// One machine's SQLite, as a backup holds it.
namespace airlock::database {

// Writes the database as it is at one moment to a new file, while a server goes on using it.
Result<void> copy_sqlite(Connection& live, const std::string& path);

// Has a copy forget the checkpoints that are not uploaded and that it can do without: scheduled
// ones, unless a sandbox has no other, and cached steps of builds. Each would cost its whole size.
Result<void> forget_dispensable(Connection& copy);

// All that it refers to, outside itself.
struct Belongings {
  std::vector<std::string> objects;
  std::set<CheckpointId> pooled;  // Those that are not uploaded.
  std::vector<RuntimeId> runtimes;
  int64_t running = 0;  // Sandboxes. Only a VM has what they did since a checkpoint.
};

Result<Belongings> list_belongings(Connection& copy);

}  // namespace airlock::database

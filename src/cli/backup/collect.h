#pragma once

#include "base/task.h"
#include "cli/backup/backup_file.h"
#include "model/layout.h"
#include "storage/objects/object_store.h"

namespace airlock::cli {

struct Collected {
  size_t objects = 0;
  size_t pooled = 0;
  int64_t running = 0;               // Sandboxes, whose present it lacks.
  std::vector<std::string> missing;  // The database has them, and the store or the pool does not.
};

// Adds the database as of one moment, and all that it then refers to. A server may be running, and
// is not held up: if it removes something before that is copied, a later moment is taken.
Task<Result<Collected>> collect(Layout layout, std::shared_ptr<storage::ObjectStore> store,
                                BackupWriter& backup);

}  // namespace airlock::cli

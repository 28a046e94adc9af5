#pragma once

#include "database/connection.h"
#include "database/sandboxes.h"

// Queries on snapshots. Call them inside a transaction.
namespace airlock::database {

struct SnapshotListing {
  std::optional<SandboxId> sandbox;
  std::optional<std::string> name;
  std::optional<Position> after;
  size_t limit = 0;
};

Result<std::optional<Snapshot>> find_snapshot(Connection& db, const ProjectId& project,
                                              const std::string& id_or_name);

// Newest first.
Result<std::vector<Snapshot>> list_snapshots(Connection& db, const ProjectId& project,
                                             const SnapshotListing& listing);

// Of the sandbox that it was taken of, whose processes have it anyway.
Result<Environment> read_snapshot_environment(Connection& db, const TemplateId& id);

// In place of any with the same id.
Result<void> write_snapshot(Connection& db, const Snapshot& snapshot,
                            const Environment& environment);
Result<void> erase_snapshot(Connection& db, const TemplateId& id);

}  // namespace airlock::database

#pragma once

#include "database/connection.h"
#include "database/sandboxes.h"
#include "model/templates/template.h"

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

// The setup and the environment of the sandbox that it was taken of, whose processes have that
// anyway.
Result<void> read_inheritance(Connection& db, const TemplateId& snapshot, Template& into);

// In place of any with the same id.
Result<void> write_snapshot(Connection& db, const Snapshot& snapshot,
                            const Environment& environment, const Setup& setup);
Result<void> erase_snapshot(Connection& db, const TemplateId& id);

}  // namespace airlock::database

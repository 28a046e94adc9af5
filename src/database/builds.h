#pragma once

#include "database/connection.h"
#include "model/templates/build.h"

// Queries on builds, their checkpoints, their logs and their cache. Call them inside a transaction.
namespace airlock::database {

// Its tags are those that it was declared with.
Result<std::optional<Build>> find_build(Connection& db, const BuildId& id);
// Newest first.
Result<std::vector<Build>> list_builds(Connection& db, const TemplateId& id, size_t limit);

Result<void> insert_build(Connection& db, const Build& build);
Result<void> update_build(Connection& db, const Build& build);

// Of a build that is ready.
Result<void> read_inheritance(Connection& db, const BuildId& id, Template& into);
Result<void> write_inheritance(Connection& db, const BuildId& id, const Environment& environment,
                               const Setup& setup);

// The checkpoint that sandboxes of a size are made from.
Result<std::optional<CheckpointId>> find_sized(Connection& db, const BuildId& id, Size size);
// Keeps the build's own size, and the newest others up to `max_sizes_per_template`.
Result<void> write_sized(Connection& db, const BuildId& id, Size size,
                         const CheckpointId& checkpoint, WallTime now);

Result<void> append_log(Connection& db, const BuildId& id, const std::vector<BuildLogLine>& lines);
Result<std::vector<BuildLogLine>> read_log(Connection& db, const BuildId& id, size_t offset,
                                           size_t limit);

// The disk that a step made.
Result<std::optional<CheckpointId>> find_cached(Connection& db, const ProjectId& project,
                                                const std::string& key);
// Also counts as a use.
Result<void> write_cached(Connection& db, const ProjectId& project, const std::string& key,
                          const CheckpointId& disk, WallTime now);
Result<size_t> clear_cache(Connection& db, const ProjectId& project);

// Those that no replica has claimed. A single machine claims none, so it calls this only as it
// starts.
Result<void> fail_unfinished_builds(Connection& db, const std::string& reason, WallTime now);

// Forgets builds that were declared and never started, and steps that have long been of no use.
Result<void> expire_builds(Connection& db, WallTime now);

}  // namespace airlock::database

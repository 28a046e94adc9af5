#pragma once

#include "database/connection.h"
#include "model/sandbox.h"

// Queries on checkpoints. Call them inside a transaction.
//
// A checkpoint lasts while it is in its sandbox's history, or a snapshot, a build, the cache of
// builds or a sandbox refers to it.
namespace airlock::database {

Result<std::optional<Checkpoint>> find_checkpoint(Connection& db, const CheckpointId& id);

// Its own that are ready and have not been thinned out, newest first.
Result<std::vector<Checkpoint>> list_history(Connection& db, const SandboxId& id);

// Those, and the one that it was forked or made from.
Result<std::vector<Checkpoint>> list_restorable(Connection& db, const Sandbox& sandbox);
// Of each, in their order.
Result<std::vector<std::vector<Checkpoint>>> list_restorable(Connection& db,
                                                             const std::vector<Sandbox>& sandboxes);

Result<std::vector<Checkpoint>> list_checkpoints_of(Connection& db, const ProjectId& project);
// Those that are recorded as being taken, and that no replica has claimed.
Result<std::vector<CheckpointId>> list_unclaimed_drafts(Connection& db);

// Those that are ready, and that nothing has a use for.
Result<std::vector<CheckpointId>> list_unused_checkpoints(Connection& db);
// What the project's other ready ones added.
Result<int64_t> read_bytes_in_use(Connection& db, const ProjectId& project);

Result<std::vector<RuntimeId>> list_runtimes_in_use(Connection& db);

// Records the intent to take it.
Result<void> insert_checkpoint(Connection& db, const Checkpoint& checkpoint);

// Adds it to its sandbox's history. `runtime` and `machine` are what its memory needs.
Result<void> record_taken(Connection& db, const Checkpoint& checkpoint,
                          const std::optional<RuntimeId>& runtime, const std::string& machine);

// Has it uploaded, though its sandbox is not durable.
Result<void> make_durable(Connection& db, const CheckpointId& id);

Result<void> drop_from_history(Connection& db, const CheckpointId& id);
Result<void> mark_deleting(Connection& db, const CheckpointId& id);
// Those that are marked so, and of which no node has a copy left.
Result<void> erase_removed_checkpoints(Connection& db);

}  // namespace airlock::database

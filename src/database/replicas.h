#pragma once

#include <functional>
#include <map>

#include "database/connection.h"
#include "model/ids.h"

// Queries on the replicas of control, and on what they share. Call them inside a transaction.
namespace airlock::database {

// Adds the replica, if it is new or was taken for dead.
Result<void> record_heartbeat(Connection& db, const ReplicaId& id);
Result<std::map<ReplicaId, int64_t>> read_heartbeats(Connection& db);
// With its claims. Given a beat, it does nothing if the replica has gone past that.
Result<void> erase_replica(Connection& db, const ReplicaId& id, std::optional<int64_t> beat);

// A replica claims what it works on, so that others keep off it, and take over once it is dead.
// Some queries elsewhere spell these subjects out.
inline std::string sandbox_claim(const SandboxId& id) { return "sandbox " + id.str(); }
inline std::string builder_claim(const SandboxId& id) { return "builder " + id.str(); }
inline std::string build_claim(const BuildId& id) { return "build " + id.str(); }
inline std::string checkpoint_claim(const CheckpointId& id) { return "checkpoint " + id.str(); }

// False if another replica has it.
Result<bool> take_claim(Connection& db, const std::string& subject, const ReplicaId& replica);
Result<void> release_claim(Connection& db, const std::string& subject, const ReplicaId& replica);

// Stores what `update` makes of the value, sealed by the installation's key, and gives that.
using Update = std::function<Result<std::string>(std::optional<std::string>)>;
Result<std::string> update_shared_value(Connection& db, const std::string& name,
                                        const Update& update);

}  // namespace airlock::database

#pragma once

#include "database/connection.h"
#include "model/ids.h"
#include "model/quota.h"
#include "model/sandbox.h"

// Queries on projects' quotas. Call them inside a transaction: that is what makes a quota hold
// across replicas. A project with none pays for one look-up.
namespace airlock::database {

Result<Quota> read_quota(Connection& db, const ProjectId& project);
Result<void> write_quota(Connection& db, const ProjectId& project, const Quota& quota);

// Builders and companions count for their vCPUs and memory.
Result<Usage> read_usage(Connection& db, const ProjectId& project);
Result<int64_t> read_stored_mib(Connection& db, const ProjectId& project);

// These give Code::exhausted past the quota. The first three come after the change.
Result<void> charge_create(Connection& db, const ProjectId& project, WallTime now);
// Not for storage, which their own checkpoint may just have filled: check_room_for() judges that.
Result<void> charge_forks(Connection& db, const ProjectId& project, size_t count, WallTime now);
Result<void> check_running_quota(Connection& db, const ProjectId& project);
Result<void> check_room_for(Connection& db, const ProjectId& project, size_t count, Shape shape);
Result<void> check_storage_quota(Connection& db, const ProjectId& project);

}  // namespace airlock::database

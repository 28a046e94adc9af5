#pragma once

#include "database/connection.h"
#include "model/audit.h"
#include "model/egress/policy.h"

// Queries on network policies and the egress log. Call them inside a transaction.
namespace airlock::database {

// A sandbox that has no policy has no network, nor has one whose key is revoked. A companion has
// the policy of its sandbox, without the header rules.
Result<egress::Rights> read_rights(Connection& db, const SandboxId& id);
Result<std::optional<egress::Policy>> read_ceiling(Connection& db, const ProjectId& project);

// Each raises the revision of the rights that it is a part of.
Result<void> write_policy(Connection& db, const SandboxId& id, const egress::Policy& policy);
Result<void> write_ceiling(Connection& db, const ProjectId& project,
                           const std::optional<egress::Policy>& ceiling);
// For a change of any other part.
Result<void> raise_revision(Connection& db, const ProjectId& project);

// The newest `max_decisions_per_sandbox` are kept. Those of an unknown sandbox are dropped, and
// those of a companion go to its sandbox.
Result<void> add_decisions(Connection& db, const SandboxId& id,
                           const std::vector<egress::Decision>& decisions);

// Newest first. If the query names a sandbox, the caller has seen that it is the project's.
Result<std::vector<AuditEntry>> read_audit(Connection& db, const ProjectId& project,
                                           const AuditQuery& query);

}  // namespace airlock::database

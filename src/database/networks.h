#pragma once

#include <map>

#include "database/connection.h"
#include "model/audit.h"
#include "model/egress/policy.h"

// Queries on network policies and the egress log. Call them inside a transaction.
namespace airlock::database {

// A sandbox that has no policy has no network, nor has one whose key is revoked. A companion has
// the policy of its sandbox, without the header rules.
Result<egress::Rights> read_rights(Connection& db, const SandboxId& id);
// What stands in for rights that cannot be read: none. Rights that are read whole have the revision
// 2r + 1 and these 2r, so they replace only what is out of date, and give way to the whole.
Result<egress::Rights> read_stand_in_rights(Connection& db, const SandboxId& id);
// Those that read_rights() would give, for all on a node. It needs no key.
Result<std::map<SandboxId, uint64_t>> list_rights_revisions(Connection& db, const NodeId& node);

// As it was written, whether or not it is in force.
Result<egress::Policy> read_policy(Connection& db, const SandboxId& id);
Result<std::optional<egress::Policy>> read_ceiling(Connection& db, const ProjectId& project);

// Each raises the revision of the rights that it is a part of.
Result<void> write_policy(Connection& db, const SandboxId& id, const egress::Policy& policy);
Result<void> write_ceiling(Connection& db, const ProjectId& project,
                           const std::optional<egress::Policy>& ceiling);
// For a change of any other part.
Result<void> raise_revision(Connection& db, const ProjectId& project);
Result<void> raise_revision(Connection& db, const SandboxId& id);

// The newest `max_decisions_per_sandbox` are kept. Those of an unknown sandbox are dropped, and
// those of a companion go to its sandbox.
Result<void> add_decisions(Connection& db, const SandboxId& id,
                           const std::vector<egress::Decision>& decisions);

// Newest first. If the query names a sandbox, the caller has seen that it is the project's.
Result<std::vector<AuditEntry>> read_audit(Connection& db, const ProjectId& project,
                                           const AuditQuery& query);

}  // namespace airlock::database

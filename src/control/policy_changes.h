#pragma once

#include "control/networks.h"

namespace airlock::control {

// Adds rules to a sandbox's allowlist in one transaction, so that it undoes no other change.
Task<Result<void>> widen_policy(database::Database& database, Networks& networks, ProjectId project,
                                SandboxId id, std::vector<egress::Rule> rules, WallTime now);

// Takes on a policy in place of the sandbox's own, and gives the sandboxes that must enforce it.
Result<std::vector<Sandbox>> change_policy(database::Connection& db, const Sandbox& sandbox,
                                           const egress::Policy& policy, WallTime now);

}  // namespace airlock::control

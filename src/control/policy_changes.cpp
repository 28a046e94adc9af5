#include "control/policy_changes.h"

#include "control/lookups.h"
#include "database/database.h"
#include "database/networks.h"
#include "database/sandboxes.h"
#include "model/egress/widening.h"

namespace airlock::control {

using database::Connection;

Task<Result<void>> widen_policy(database::Database& database, Networks& networks, ProjectId project,
                                SandboxId id, std::vector<egress::Rule> rules, WallTime now) {
  const auto change = [&](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(sandbox, find_own_live(db, project, id));
    TRY_LET(present, database::read_policy(db, id));
    TRY_LET(wider, with_rules(std::move(present), rules));
    return change_policy(db, sandbox, wider, now);
  };
  CO_TRY_LET(affected, co_await database.write(std::ref(change)));
  co_return co_await networks.enforce_stored(std::move(affected));
}

Result<std::vector<Sandbox>> change_policy(Connection& db, const Sandbox& sandbox,
                                           const egress::Policy& policy, WallTime now) {
  TRY(take_on_policy(db, sandbox, policy, now));
  TRY(database::add_event(db, sandbox.id.str(), "network policy replaced", now));
  // One that could not be opened, and so not be enforced, is not taken on.
  TRY(database::read_rights(db, sandbox.id));
  TRY_LET(companion, database::find_companion(db, sandbox.id));
  return companion ? std::vector{sandbox, *companion} : std::vector{sandbox};
}

}  // namespace airlock::control

#include "control/networks.h"

#include "control/lookups.h"
#include "control/policy_changes.h"
#include "database/database.h"
#include "database/networks.h"
#include "database/sandboxes.h"
#include "database/sealing.h"
#include "model/egress/review.h"

namespace airlock::control {

using database::Connection;

Result<void> take_on_policy(Connection& db, const Sandbox& sandbox, const egress::Policy& policy,
                            WallTime now) {
  TRY(check_policy(policy));
  TRY_LET(ceiling, database::read_ceiling(db, sandbox.project));
  if (ceiling) TRY(check_within(policy, *ceiling));
  for (const auto& warning : warnings(policy)) {
    TRY(database::add_event(db, sandbox.id.str(), "warning: " + warning, now));
  }
  return database::write_policy(db, sandbox.id, policy);
}

Task<Result<egress::Policy>> Networks::policy_of(ProjectId project, SandboxId id) {
  return database_->read([project, id](Connection& db) -> Result<egress::Policy> {
    TRY(find_own_live(db, project, id));
    return database::read_policy(db, id);
  });
}

Task<Result<void>> Networks::replace_policy(ProjectId project, SandboxId id,
                                            egress::Policy policy) {
  const auto change = [&, now = options_.now()](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(sandbox, find_own_live(db, project, id));
    return change_policy(db, sandbox, policy, now);
  };
  CO_TRY_LET(affected, co_await database_->write(std::ref(change)));
  co_return co_await enforce_stored(std::move(affected));
}

Task<Result<std::optional<egress::Policy>>> Networks::ceiling_of(std::string project) {
  return database_->read([project](Connection& db) -> Result<std::optional<egress::Policy>> {
    TRY_LET(found, require_project(db, project));
    return database::read_ceiling(db, found.id);
  });
}

Task<Result<void>> Networks::set_ceiling(std::string project,
                                         std::optional<egress::Policy> ceiling) {
  if (ceiling) CO_TRY(check_policy(*ceiling));
  // One that the node is still starting looks at its rights again before its create returns.
  const auto change = [&](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(found, require_project(db, project));
    TRY(database::write_ceiling(db, found.id, ceiling));
    return database::list_unended_of(db, found.id);
  };
  CO_TRY_LET(affected, co_await database_->write(std::ref(change)));
  co_return co_await enforce_stored(std::move(affected));
}

Task<Result<void>> Networks::enforce_stored(std::vector<Sandbox> sandboxes) {
  Result<void> outcome;
  for (const Sandbox& sandbox : sandboxes) {
    if (sandbox.is_paused() || !sandbox.node) continue;
    const auto enforced = co_await enforce_stored(*sandbox.node, sandbox.id, sandbox.epoch);
    if (outcome) outcome = enforced;
  }
  co_return outcome;
}

Task<Result<void>> Networks::enforce_stored(NodeId node, SandboxId id, Epoch epoch) {
  Result<void> outcome;
  const auto read = [&](Connection& db) {
    auto whole = database::read_rights(db, id);
    if (whole) return whole;
    // A key that is away is no fault of the change: the patrol gives the rights once it is back.
    if (!database::means_key_is_away(whole.error())) outcome = Failure(whole.error());
    return database::read_stand_in_rights(db, id);
  };
  CO_TRY_LET(rights, co_await database_->read(read));
  CO_TRY(co_await enforce(node, id, epoch, std::move(rights)));
  co_return outcome;
}

Task<Result<void>> Networks::enforce(NodeId node, SandboxId id, Epoch epoch,
                                     egress::Rights rights) {
  const auto enforced = co_await fleet_.node(node).enforce(id, epoch, std::move(rights));
  // A VM of another epoch is on its way out, or has read these rights as it started.
  if (enforced || enforced.error().code == Code::gone || enforced.error().code == Code::conflict)
    co_return ok();
  co_return wrap(enforced.error(), "apply the network policy of sandbox {}", id.str());
}

Task<Result<std::vector<AuditEntry>>> Networks::audit(ProjectId project, AuditQuery query) {
  // A whole cluster is not asked: its stewards store what they find within seconds.
  std::optional<NodeId> node;
  if (!options_.replica) node = local_node();
  if (query.sandbox) {
    CO_TRY_LET(sandbox, co_await database_->read(
                            [&](Connection& db) { return find_own(db, project, *query.sandbox); }));
    if (sandbox.node) node = sandbox.node;
  }
  // On a full disk, what is already there can still be read.
  if (node) std::ignore = co_await decisions_->store(*node, query.sandbox);
  co_return co_await database_->read(
      [&](Connection& db) { return database::read_audit(db, project, query); });
}

}  // namespace airlock::control

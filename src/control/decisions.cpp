#include "control/decisions.h"

#include "base/metrics.h"
#include "database/database.h"
#include "database/networks.h"

namespace airlock::control {
namespace {

metrics::Counter verdicts({"airlock_egress_decisions_total",
                           "What gateways allowed and refused.",
                           {"verdict"}},
                          {{"allowed"}, {"refused"}});

}  // namespace

Task<Result<void>> Decisions::store(NodeId node, std::optional<SandboxId> sandbox) {
  CO_TRY_LET(taken, co_await fleet_.node(node).take_decisions(std::move(sandbox)));
  for (const auto& each : taken) {
    for (const auto& one : each.decisions)
      verdicts.add({one.allowed ? "allowed" : "refused"}, one.count);
  }
  // What an earlier call took must be there too when this one returns.
  const auto turn = co_await storing_[node].lock();
  // One at a time, so that callers' queries get their turn in between.
  for (const auto& each : taken) {
    CO_TRY(co_await database_->write_unsynced([&](database::Connection& db) {
      return database::add_decisions(db, each.sandbox, each.decisions);
    }));
  }
  co_return ok();
}

}  // namespace airlock::control

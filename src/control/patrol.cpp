#include "control/patrol.h"

#include "control/archive.h"
#include "control/build/builds.h"
#include "control/parts.h"
#include "control/secrets/lockdown.h"
#include "database/builds.h"
#include "database/database.h"
#include "database/sandboxes.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

// Small, so that callers' queries get their turn in between.
constexpr size_t prune_batch = 100;

}  // namespace

Patrol::Patrol(const Parts& parts, Networks& networks, Lockdown& lockdown, Builds& builds)
    : parts_(parts),
      networks_(networks),
      lockdown_(lockdown),
      builds_(builds),
      duty_(parts.claims->hold("duty")) {}

Task<Result<void>> Patrol::start() {
  const Options& options = parts_.options;
  const Executor executor = co_await this_executor;
  if (!options.replica) {
    CO_TRY(co_await builds_.recover());
    Steward first(parts_, networks_, local_node());
    CO_TRY(co_await first.compare());
    CO_TRY(co_await settle(true));
  }
  CO_TRY(co_await look_over_sandboxes());
  CO_TRY(co_await follow_fleet());

  rounds_.repeat(executor, options.tick, [this] { return look_over_sandboxes(); });
  rounds_.repeat(executor, options.tick, [this] { return watch_keys(); });
  rounds_.repeat(executor, options.node_tick,
                 [this] { return if_on_duty(parts_.captures->doom_unused()); });
  rounds_.repeat(executor, options.sweep, [this] { return if_on_duty(prune()); });
  rounds_.repeat(executor, 10min, [this] { return if_on_duty(expire_builds()); });
  if (options.replica) {
    rounds_.repeat(executor, options.tick, [this] { return follow_fleet(); });
    rounds_.repeat(executor, options.node_tick,
                   [this] { return parts_.keyring->follow_projects(); });
    rounds_.repeat(executor, options.node_tick, [this] { return if_on_duty(builds_.recover()); });
  }
  co_return ok();
}

Task<void> Patrol::stop() {
  co_await rounds_.stop();
  const Executor executor = co_await this_executor;
  for (auto& [id, steward] : std::exchange(stewards_, {})) {
    ++leaving_;
    spawn(executor, dismiss(std::move(steward)));
  }
  while (leaving_ > 0) co_await left_.wait();
}

Task<void> Patrol::dismiss(std::unique_ptr<Steward> steward) {
  co_await steward->stop();
  --leaving_;
  left_.notify_all();
}

Task<Result<void>> Patrol::follow_fleet() {
  const Executor executor = co_await this_executor;
  auto earlier = std::exchange(stewards_, {});
  for (const NodeId& id : parts_.fleet.in_care()) {
    if (stewards_.insert(earlier.extract(id)).inserted) continue;
    stewards_[id] = std::make_unique<Steward>(parts_, networks_, id);
    stewards_[id]->start(executor);
  }
  for (auto& [id, steward] : stewards_)
    steward->archive().collects = id == stewards_.begin()->first;
  // Its calls to a node that has gone take their time to fail.
  for (auto& [id, steward] : earlier) {
    ++leaving_;
    spawn(executor, dismiss(std::move(steward)));
  }
  co_return ok();
}

void Patrol::notice_uploads(const std::optional<NodeId>& node) {
  if (!node) {
    for (auto& [id, steward] : stewards_) steward->archive().notice();
  } else if (const auto found = stewards_.find(*node); found != stewards_.end()) {
    found->second->archive().notice();
  }
}

Task<Result<void>> Patrol::if_on_duty(Task<Result<void>> round) const {
  co_return on_duty_ ? co_await std::move(round) : ok();
}

Task<Result<void>> Patrol::look_over_sandboxes() {
  const auto taken = co_await parts_.claims->try_taking(duty_);
  on_duty_ = taken.has_value();
  if (!taken) co_return taken.error().code == Code::conflict ? ok() : taken;
  CO_TRY(co_await check_deadlines());
  co_return co_await settle(false);
}

Task<Result<void>> Patrol::check_deadlines() {
  const Options& options = parts_.options;
  const WallTime now = options.now();
  if (!last_tick_ || now - *last_tick_ > options.outage) {
    // Callers have had no chance to extend these.
    CO_TRY(co_await parts_.database->write_unsynced([&](Connection& db) {
      return database::postpone_deadlines(db, now + options.grace, now);
    }));
  }
  CO_TRY_LET(overdue, co_await parts_.database->read(
                          [&](Connection& db) { return database::list_overdue(db, now); }));
  last_tick_ = now;
  for (const Sandbox& each : overdue) parts_.reconciler->notice(each.id, {.trusted_time = now});
  co_return ok();
}

// One that is seen only once is between a caller's wish and that caller's claim.
Task<Result<void>> Patrol::settle(bool at_once) {
  CO_TRY_LET(found, co_await parts_.database->read(&database::list_unsettled));
  const auto earlier = std::exchange(unsettled_, {});
  for (const Sandbox& sandbox : found) {
    if (parts_.reconciler->is_at_work(sandbox.id)) continue;
    unsettled_.insert(sandbox.id);
    if (at_once || earlier.contains(sandbox.id)) parts_.reconciler->notice(sandbox.id, {});
  }
  co_return ok();
}

Task<Result<void>> Patrol::watch_keys() {
  lockdown_.tick(co_await this_executor);
  co_return ok();
}

Task<Result<void>> Patrol::expire_builds() {
  CO_TRY(co_await parts_.database->write_unsynced(
      [now = parts_.options.now()](Connection& db) { return database::expire_builds(db, now); }));
  co_return co_await parts_.uploads->expire();
}

Task<Result<void>> Patrol::prune() {
  const WallTime before = parts_.options.now() - parts_.options.keep_ended;
  while (!rounds_.is_stopped()) {
    CO_TRY_LET(erased, co_await parts_.database->write_unsynced([&](Connection& db) {
      return database::erase_ended_before(db, before, prune_batch);
    }));
    if (erased < prune_batch) break;
  }
  co_return ok();
}

}  // namespace airlock::control

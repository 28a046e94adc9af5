#include "control/steward.h"

#include "base/log.h"
#include "control/archive.h"
#include "control/networks.h"
#include "control/parts.h"
#include "control/schedule.h"
#include "database/copies.h"
#include "database/database.h"
#include "database/networks.h"
#include "database/nodes.h"
#include "database/sandboxes.h"

namespace airlock::control {
namespace {

using database::Connection;

// A sandbox stands still until its upload is done, and uploads go one at a time.
constexpr size_t max_moves_at_once = 4;

}  // namespace

Steward::Steward(const Parts& parts, Networks& networks, NodeId id)
    : parts_(parts),
      networks_(networks),
      id_(std::move(id)),
      node_(parts.fleet.node(id_)),
      schedule_(std::make_shared<Schedule>(parts.database, node_, parts.captures, parts.reconciler,
                                           parts.options)),
      archive_(std::make_shared<Archive>(parts.database, id_, node_.archive(), parts.keyring,
                                         parts.options)),
      rounds_("look after node " + id_.str()) {}

void Steward::start(const Executor& executor) {
  const Duration tick = parts_.options.node_tick;
  archive_->start(executor);
  rounds_.repeat(executor, tick, [this] { return parts_.decisions->store(id_, std::nullopt); });
  rounds_.repeat(executor, tick, [this] { return schedule_->tick(); });
  rounds_.repeat(executor, tick, [this] { return parts_.captures->remove_doomed(id_); });
  rounds_.repeat(executor, parts_.options.tick, [this] { return drain(); });
  rounds_.repeat(executor, parts_.options.sweep, [this] { return compare(); });
}

Task<void> Steward::stop() {
  co_await rounds_.stop();
  co_await schedule_->drain();
  co_await archive_->stop();
}

Task<Result<void>> Steward::compare() {
  if (!has_looked_at_pool_) CO_TRY(co_await parts_.captures->set_strays_aside(id_));
  has_looked_at_pool_ = true;

  // In this order, a sandbox that is recorded as running was started before the node was asked.
  CO_TRY_LET(recorded, co_await parts_.database->read(
                           [&](Connection& db) { return database::list_placed_on(db, id_); }));
  CO_TRY_LET(listed, co_await node_.list());
  std::map<SandboxId, node::HeldSandbox> held;
  for (const auto& sandbox : listed) held.emplace(sandbox.id, sandbox);

  Reconciler& reconciler = *parts_.reconciler;
  std::vector<Task<Outcome>> attempts;
  for (const Sandbox& sandbox : recorded) {
    Findings findings;
    auto found = held.extract(sandbox.id);
    if (found && found.mapped().epoch < sandbox.epoch) {
      // A loss of power has undone its removal. If this fails, the next sweep tries again.
      if (!co_await node_.destroy(sandbox.id, found.mapped().epoch)) continue;
      found = {};
    }
    if (found) {
      findings = findings_of(found.mapped());
    } else if (sandbox.state == SandboxState::running) {
      findings = {.vm = VmReport::missing, .vm_epoch = sandbox.epoch};
    }
    findings.wanted_gone = sandbox.wanted == Wanted::gone;

    const Step step = reconciler.next_step(sandbox, findings);
    if (step == Step::none || step == Step::start) continue;
    // Only ends are waited for: after a restart of the host, booting every sandbox takes long. In a
    // cluster the rest is most likely in another replica's hands, and if not, the patrol finds it.
    const bool ends = step == Step::destroy || step == Step::abandon || step == Step::declare_lost;
    if (ends && !parts_.options.replica) {
      attempts.push_back(reconciler.reconcile(sandbox.id, std::move(findings)));
    } else if (!parts_.options.replica || findings.vm == VmReport::dead ||
               findings.vm == VmReport::missing) {
      reconciler.notice(sandbox.id, std::move(findings));
    }
  }

  for (const auto& [id, stray] : held) {
    if (auto handled = co_await handle_stray(stray); !handled) {
      log::warn("sandbox {}: {}", id.str(), handled.error().message);
    }
  }
  // The reconciler reports its own failures, and tries again.
  for (auto& attempt : attempts) std::ignore = co_await std::move(attempt);

  co_return co_await mend_rights(listed);
}

// After an adoption, or a change that could not be passed on.
Task<Result<void>> Steward::mend_rights(const std::vector<node::HeldSandbox>& listed) {
  CO_TRY_LET(revisions, co_await parts_.database->read([&](Connection& db) {
    return database::list_rights_revisions(db, id_);
  }));
  for (const auto& sandbox : listed) {
    const auto stored = revisions.find(sandbox.id);
    if (sandbox.death || stored == revisions.end() || stored->second == sandbox.rights_revision)
      continue;
    const auto enforced = co_await networks_.enforce_stored(id_, sandbox.id, sandbox.epoch);
    if (!enforced) log::warn("{}", enforced.error().message);
  }
  co_return ok();
}

// The node holds it, yet it was not among those placed there: it is new, outdated or unknown.
Task<Result<void>> Steward::handle_stray(node::HeldSandbox stray) {
  CO_TRY_LET(record, co_await parts_.steps->read(stray.id));
  if (record && record->node == id_) co_return ok();
  const bool is_at_rest = record && !record->node && record->state != SandboxState::running;
  if (record && record->epoch >= stray.epoch && (is_at_rest || record->wanted == Wanted::gone) &&
      !parts_.options.replica) {
    co_return co_await node_.destroy(stray.id, stray.epoch);
  }
  // In a cluster it has most often been destroyed since it was listed, and then this does nothing.
  co_return co_await node_.set_aside(stray.id, stray.epoch);
}

Task<Result<void>> Steward::drain() {
  if (!parts_.fleet.is_draining(id_)) co_return ok();
  std::vector<Sandbox> placed;
  size_t moving = 0;
  CO_TRY(co_await parts_.database->read([&](Connection& db) -> Result<void> {
    // The drain may be lifted by now, and what was placed there since must not be moved.
    TRY_LET(record, database::find_node(db, id_));
    if (!record || !record->draining) return ok();
    TRY_LET(listed, database::list_placed_on(db, id_));
    TRY_LET(waiting, database::count_moving_from(db, id_));
    placed = std::move(listed);
    moving = waiting;
    return ok();
  }));
  for (const Sandbox& sandbox : placed) {
    if (!sandbox.is_running() || sandbox.is_builder || moving++ >= max_moves_at_once) continue;
    parts_.reconciler->notice(sandbox.id,
                              {.vm = VmReport::alive, .vm_epoch = sandbox.epoch, .evicted = true});
  }
  co_return ok();
}

}  // namespace airlock::control

#include "control/patrol.h"

#include "base/log.h"
#include "control/build/uploads.h"
#include "database/builds.h"
#include "database/networks.h"
#include "database/sandboxes.h"

namespace airlock::control {
namespace {

using database::Connection;

// Small, so that callers' queries get their turn in between.
constexpr size_t prune_batch = 100;

}  // namespace

Patrol::Patrol(const Parts& parts, std::shared_ptr<Networks> networks, Lockdown& lockdown)
    : database_(parts.database),
      reconciler_(parts.reconciler),
      captures_(parts.captures),
      schedule_(
          std::make_shared<Schedule>(database_, parts.node, captures_, reconciler_, parts.options)),
      networks_(std::move(networks)),
      lockdown_(lockdown),
      node_(parts.node),
      options_(parts.options) {}

Task<Result<void>> Patrol::start() {
  CO_TRY(co_await compare_with_node());
  CO_TRY(co_await check_deadlines());

  const Executor executor = co_await this_executor;
  for (const auto& [round, interval] : {std::pair(&Patrol::check_deadlines, options_.tick),
                                        std::pair(&Patrol::store_decisions, options_.tick),
                                        std::pair(&Patrol::follow_schedule, options_.tick),
                                        std::pair(&Patrol::collect_checkpoints, options_.tick),
                                        std::pair(&Patrol::watch_keys, options_.tick),
                                        std::pair(&Patrol::compare_with_node, options_.sweep),
                                        std::pair(&Patrol::prune, options_.sweep),
                                        std::pair(&Patrol::expire_builds, Duration(10min))}) {
    ++loops_;
    spawn(executor, repeat(shared_from_this(), round, interval));
  }
  co_return ok();
}

Task<void> Patrol::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (loops_ > 0) co_await changed_.wait();
  co_await schedule_->drain();
}

Task<void> Patrol::repeat(std::shared_ptr<Patrol> self, Round round, Duration interval) {
  std::string last_failure;
  while (!self->stopped_ && !co_await self->changed_.wait_until(deadline_in(interval))) {
    std::string failure;
    try {
      if (auto done = co_await (self.get()->*round)(); !done) failure = done.error().message;
    } catch (const std::exception& exception) {
      failure = exception.what();
    }
    if (!failure.empty() && failure != last_failure) log::warn("look after sandboxes: {}", failure);
    last_failure = std::move(failure);
  }
  --self->loops_;
  self->changed_.notify_all();
}

Task<Result<void>> Patrol::check_deadlines() {
  const WallTime now = options_.now();
  if (!last_tick_ || now - *last_tick_ > options_.outage) {
    // Callers have had no chance to extend these.
    CO_TRY(co_await database_->write_unsynced([&](Connection& db) {
      return database::postpone_deadlines(db, now + options_.grace, now);
    }));
  }
  CO_TRY_LET(overdue, co_await database_->read(
                          [&](Connection& db) { return database::list_overdue(db, now); }));
  last_tick_ = now;
  for (const Sandbox& sandbox : overdue) reconciler_->notice(sandbox.id, {.trusted_time = now});
  co_return ok();
}

Task<Result<void>> Patrol::compare_with_node() {
  // In this order, a sandbox that is recorded as running was started before the node was asked.
  CO_TRY_LET(recorded, co_await database_->read(&database::list_unended));
  CO_TRY_LET(listed, co_await node_.list());
  std::map<SandboxId, node::HeldSandbox> held;
  for (const auto& sandbox : listed) held.emplace(sandbox.id, sandbox);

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
    const Step step = reconciler_->next_step(sandbox, findings);
    if (step == Step::none || step == Step::start) continue;
    // Only ends are waited for: after a restart of the host, booting every sandbox takes long.
    if (step == Step::destroy || step == Step::abandon || step == Step::declare_lost) {
      attempts.push_back(reconciler_->reconcile(sandbox.id, std::move(findings)));
    } else {
      reconciler_->notice(sandbox.id, std::move(findings));
    }
  }
  for (const auto& [id, stray] : held) {
    if (auto handled = co_await handle_stray(stray); !handled) {
      log::warn("sandbox {}: {}", id.str(), handled.error().message);
    }
  }
  // The reconciler reports its own failures, and tries again.
  for (auto& attempt : attempts) std::ignore = co_await std::move(attempt);
  CO_TRY_LET(revisions, co_await database_->read(&database::list_rights_revisions));
  for (const auto& sandbox : listed) {
    const auto stored = revisions.find(sandbox.id);
    if (sandbox.death || stored == revisions.end() || stored->second == sandbox.rights_revision)
      continue;
    const auto enforced = co_await networks_->enforce_stored(sandbox.id, sandbox.epoch);
    if (!enforced) log::warn("{}", enforced.error().message);
  }
  co_return ok();
}

Task<Result<void>> Patrol::store_decisions() { return networks_->store_decisions(std::nullopt); }

Task<Result<void>> Patrol::follow_schedule() { return schedule_->tick(); }

Task<Result<void>> Patrol::watch_keys() {
  lockdown_.tick(co_await this_executor);
  co_return ok();
}

Task<Result<void>> Patrol::collect_checkpoints() { return captures_->collect(); }

// The node holds it, yet it was not among the live records: it is new, ended or unknown.
Task<Result<void>> Patrol::handle_stray(node::HeldSandbox stray) {
  CO_TRY_LET(record, co_await database_->read(
                         [&](Connection& db) { return database::find_sandbox(db, stray.id); }));
  if (record) {
    reconciler_->notice(stray.id, findings_of(stray));
    co_return ok();
  }
  log::warn("sandbox {} is on the node but not in the database; setting its disk aside",
            stray.id.str());
  co_return co_await node_.set_aside(stray.id);
}

Task<Result<void>> Patrol::expire_builds() {
  CO_TRY(co_await database_->write_unsynced(
      [now = options_.now()](Connection& db) { return database::expire_builds(db, now); }));
  const Uploads uploads(options_.uploads_folder);
  co_return co_await uploads.expire();
}

Task<Result<void>> Patrol::prune() {
  const WallTime before = options_.now() - options_.keep_ended;
  while (!stopped_) {
    CO_TRY_LET(erased, co_await database_->write_unsynced([&](Connection& db) {
      return database::erase_ended_before(db, before, prune_batch);
    }));
    if (erased < prune_batch) break;
  }
  co_return ok();
}

}  // namespace airlock::control

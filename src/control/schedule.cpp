#include "control/schedule.h"

#include <algorithm>

#include "base/log.h"
#include "database/sandboxes.h"
#include "model/retention.h"

namespace airlock::control {
namespace {

// More would only contend for the disk with the sandboxes themselves.
constexpr size_t max_at_once = 4;

// After a pause for idleness that failed.
constexpr auto doze_again_after = 1min;

WallTime turn_after(const SandboxId& id, WallTime now, std::chrono::milliseconds period) {
  return period == 0ms ? WallTime::max() : next_turn(id, now, period);
}

}  // namespace

Schedule::Schedule(std::shared_ptr<database::Database> database, node::Service& node,
                   std::shared_ptr<Captures> captures, std::shared_ptr<Reconciler> reconciler,
                   Options options)
    : database_(std::move(database)),
      node_(node),
      captures_(std::move(captures)),
      reconciler_(std::move(reconciler)),
      options_(std::move(options)) {}

void Schedule::follow(const std::vector<node::HeldSandbox>& held, WallTime now) {
  const LifecycleSettings& settings = options_.lifecycle;
  const auto earlier = std::exchange(turns_, {});
  for (const auto& sandbox : held) {
    if (sandbox.death) continue;
    const auto known = earlier.find(sandbox.id);
    const bool is_new = known == earlier.end() || known->second->epoch != sandbox.epoch;
    const auto turns =
        is_new ? std::make_shared<Turns>(Turns{sandbox.epoch, WallTime::max(), WallTime::max()})
               : known->second;
    // So a clock that is set back delays nothing.
    const auto bound = [&](WallTime& turn, std::chrono::milliseconds period) {
      if (is_new || (turn != WallTime::max() && turn > now + 2 * period)) {
        turn = turn_after(sandbox.id, now, period);
      }
    };
    bound(turns->disk, settings.disk_snapshot_every);
    bound(turns->full, settings.checkpoint_every);
    turns_.emplace(sandbox.id, turns);

    if (settings.idle_pause > 0ms && sandbox.idle_for >= settings.idle_pause &&
        turns->doze <= now) {
      turns->doze = now + doze_again_after;
      Findings findings = findings_of(sandbox);
      findings.idle = true;
      reconciler_->notice(sandbox.id, std::move(findings));
    }
  }
}

Task<Result<void>> Schedule::tick() {
  const Executor executor = co_await this_executor;
  CO_TRY_LET(held, co_await node_.list());
  const WallTime now = options_.now();
  follow(held, now);
  while (busy_ < max_at_once) {
    const auto first = std::ranges::min_element(turns_, {}, [](const auto& entry) {
      return entry.second->busy ? WallTime::max() : entry.second->next();
    });
    if (first == turns_.end() || first->second->busy || first->second->next() > now) break;
    first->second->busy = true;
    ++busy_;
    spawn(executor, take_turn(shared_from_this(), first->first, first->second));
  }
  co_return ok();
}

Task<void> Schedule::take_turn(std::shared_ptr<Schedule> self, SandboxId id, TurnsPtr turns) {
  const OnExit leave([&] {
    turns->busy = false;
    --self->busy_;
    self->ended_.notify_all();
  });
  const auto taken = co_await self->take_what_changed(id, *turns);
  const bool failed =
      !taken && taken.error().code != Code::gone && taken.error().code != Code::conflict;
  const std::string failure = failed ? taken.error().message : "";
  if (std::exchange(turns->last_failure, failure) == failure || !failed) co_return;
  const auto line = "a scheduled checkpoint failed: " + failure;
  log::warn("sandbox {}: {}", id.str(), line);
  std::ignore = co_await self->database_->write_unsynced(
      [&, now = self->options_.now()](database::Connection& db) {
        return database::add_event(db, id.str(), line, now);
      });
}

Task<Result<void>> Schedule::take_what_changed(const SandboxId& id, Turns& turns) {
  const WallTime now = options_.now();
  const Contents contents = turns.full <= now ? Contents::full : Contents::disk;
  if (contents == Contents::full)
    turns.full = turn_after(id, now, options_.lifecycle.checkpoint_every);
  turns.disk = turn_after(id, now, options_.lifecycle.disk_snapshot_every);

  CO_TRY_LET(sandbox, co_await database_->read([&](database::Connection& db) {
    return database::find_sandbox(db, id);
  }));
  if (!sandbox || !sandbox->is_running() || sandbox->epoch != turns.epoch) co_return ok();
  if (!sandbox->lifecycle.durable) {
    turns.disk = turns.full = WallTime::max();
    co_return ok();
  }
  CO_TRY_LET(changed, co_await node_.has_changed(id, turns.epoch, contents));
  if (changed) CO_TRY(co_await captures_->take(*sandbox, {contents, Cause::scheduled}));
  co_return ok();
}

Task<void> Schedule::drain() {
  while (busy_ > 0) co_await ended_.wait();
}

}  // namespace airlock::control

#include "control/secrets/companions.h"

#include <algorithm>

#include "control/build/sizes.h"
#include "control/creation.h"
#include "control/lookups.h"
#include "database/inheritance.h"
#include "database/sandboxes.h"

namespace airlock::control {

using database::Connection;

Task<Result<Sandbox>> Companions::open(ProjectId project, SandboxId owner) {
  // Whoever is opening it has deadlines of its own.
  while (opening_.contains(owner)) co_await opened_.wait();
  opening_.insert(owner);
  const OnExit leave([&] {
    opening_.erase(owner);
    opened_.notify_all();
  });
  CO_TRY_LET(running, co_await parts_.find_awake(project, owner));
  CO_TRY_LET(companion, co_await parts_.database->read(
                            [&](Connection& db) { return database::find_companion(db, owner); }));
  if (companion && companion->is_running()) co_return *companion;
  if (companion) CO_TRY(co_await close(project, owner));
  co_return co_await start_for(running);
}

Task<Result<Sandbox>> Companions::start_for(const Sandbox& owner) {
  // Never a project's own template of that name: it would be given the values.
  CO_TRY_LET(status, co_await parts_.fleet.status());
  if (status.unready) co_return fail(Code::unavailable, "{}", *status.unready);
  const auto templates = built_in_templates(status.backend.backend);
  std::vector<NodeId> refusers;
  CO_TRY_LET(provided,
             co_await sizes_.provide(
                 owner.project, *std::ranges::find(templates, browser_template, &Template::name),
                 {}, refusers));
  const Template& source = provided.from;

  Sandbox wish =
      new_sandbox(owner.project, source, provided.node, std::nullopt, parts_.options.now());
  wish.companion_of = owner.id;
  wish.lifecycle.durable = false;
  co_return co_await start_new(parts_, wish, [&](Connection& db) -> Result<Sandbox> {
    TRY_LET(latest, find_own_live(db, owner.project, owner.id));
    if (!latest.is_running()) return paused(latest);
    TRY(database::insert_sandbox(db, wish, {}, source.environment, std::nullopt));
    TRY(database::write_setup(db, wish.id, source.setup));
    TRY(database::add_event(db, owner.id.str(), "starting its browser", wish.started_at));
    return wish;
  });
}

Task<Result<void>> Companions::close(ProjectId project, SandboxId owner) {
  const auto end = [&, now = parts_.options.now()](Connection& db) -> Outcome {
    TRY(find_own_live(db, project, owner));
    TRY_LET(companion, database::find_companion(db, owner));
    if (companion) TRY(database::want_gone(db, companion->id, "the browser was closed", now));
    return companion;
  };
  CO_TRY_LET(ending, co_await parts_.database->write(end));
  if (ending)
    std::ignore = co_await parts_.reconciler->reconcile(ending->id, {.wanted_gone = true});
  co_return ok();
}

}  // namespace airlock::control

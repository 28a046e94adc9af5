#include "control/parts.h"

#include "control/lookups.h"
#include "database/quotas.h"
#include "database/sandboxes.h"
#include "model/transitions.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

bool is_at_rest(const Sandbox& sandbox) {
  return (sandbox.is_running() && sandbox.node) || sandbox.is_paused();
}

}  // namespace

Task<Result<Sandbox>> Parts::find(const ProjectId& project, const SandboxId& id) const {
  return database->read([project, id](Connection& db) { return find_own_live(db, project, id); });
}

Task<Result<Sandbox>> Parts::find_at_rest(const ProjectId& project, const SandboxId& id) const {
  // Other callers may keep wishing, and a rollback that fails is followed by its undoing.
  constexpr int max_rounds = 8;
  std::string obstacle = "other calls keep pausing and resuming it";
  for (int round = 0; round < max_rounds; ++round) {
    CO_TRY_LET(sandbox, co_await find(project, id));
    if (is_at_rest(sandbox)) co_return sandbox;
    if (const auto outcome = co_await reconciler->reconcile(id); !outcome) {
      obstacle = outcome.error().message;
    }
  }
  co_return fail(Code::unavailable, "sandbox {} is neither running nor paused: {}", id.str(),
                 obstacle);
}

Task<Result<Sandbox>> Parts::amend(const ProjectId& project, const SandboxId& id,
                                   Change change) const {
  return database->write(
      [project, id, change, now = options.now()](Connection& db) -> Result<Sandbox> {
        TRY_LET(sandbox, find_own_live(db, project, id));
        const Sandbox before = sandbox;
        TRY_LET(event, change(db, sandbox, now));
        if (sandbox.wanted == Wanted::running &&
            (before.wanted != Wanted::running || sandbox.rollback_to)) {
          TRY(database::check_open(db, project));
        }
        if (sandbox != before) TRY(database::update_sandbox(db, sandbox, event, now));
        if (sandbox.wanted == Wanted::running && before.wanted != Wanted::running) {
          TRY(database::check_running_quota(db, project));
        }
        return std::move(sandbox);
      });
}

Task<Result<Sandbox>> Parts::fulfil(const Sandbox& wished,
                                    std::function<bool(const Sandbox&)> is_met) const {
  const auto outcome = co_await reconciler->reconcile(wished.id);
  CO_TRY_LET(sandbox, co_await find(wished.project, wished.id));
  if (is_met(sandbox)) co_return sandbox;
  if (outcome) {
    // An attempt that was already under way has taken up the wish.
    co_return fail(Code::unavailable, "{}",
                   sandbox.trouble.empty() ? "another call came between" : sandbox.trouble);
  }
  // To a caller these two would say that the sandbox is no more.
  Error error = outcome.error();
  if (error.code == Code::gone || error.code == Code::not_found) error.code = Code::unavailable;
  co_return Failure(std::move(error));
}

Task<Result<Sandbox>> Parts::wake(Sandbox sandbox) const {
  CO_TRY(keyring->refuse_if_revoked(sandbox.project));
  if (sandbox.is_running() && sandbox.node) co_return sandbox;
  CO_TRY_LET(resting, co_await find_at_rest(sandbox.project, sandbox.id));
  if (resting.is_running()) co_return resting;
  if (!resting.pause.wakes) co_return paused(resting);
  if (closed) co_return stopping();
  CO_TRY_LET(
      wished,
      co_await amend(sandbox.project, sandbox.id, [](Connection&, Sandbox& latest, WallTime now) {
        const bool wakes = latest.is_paused() && latest.pause.wakes;
        return wakes ? wish_running(latest, Contents::full, {}, now) : "";
      }));
  auto woken = co_await fulfil(wished, [&](const Sandbox& latest) {
    return latest.state == SandboxState::running && latest.epoch > resting.epoch;
  });
  if (!woken) co_return wrap(woken.error(), "wake the sandbox");
  co_return woken;
}

Task<Result<Sandbox>> Parts::find_awake(ProjectId project, SandboxId id) const {
  CO_TRY_LET(sandbox, co_await find(project, id));
  co_return co_await wake(std::move(sandbox));
}

Task<Result<CheckpointId>> Parts::present_of(const Sandbox& sandbox, Contents contents,
                                             Cause cause) const {
  CO_TRY(keyring->refuse_if_revoked(sandbox.project));
  if (sandbox.is_paused()) co_return sandbox.head.value();
  CO_TRY(co_await database->read(
      [&](Connection& db) { return database::check_storage_quota(db, sandbox.project); }));
  const auto note = [](Connection&, Sandbox&, const Checkpoint& checkpoint) {
    return fmt::format("checkpoint {} taken ({}, {})", checkpoint.id.str(),
                       to_string(checkpoint.cause), to_string(checkpoint.contents));
  };
  // Clones of a guest that hangs would be of no use.
  const bool needs_healthy_guest = cause != Cause::manual;
  auto taken = co_await captures->take(sandbox, {contents, cause, needs_healthy_guest, note});
  if (taken) co_return taken->id;
  CO_TRY(co_await find(sandbox.project, sandbox.id));
  if (taken.error().code == Code::gone) taken.error().code = Code::conflict;
  co_return wrap(taken.error(), "take a checkpoint");
}

Task<Result<std::unique_ptr<channel::Stream>>> Parts::open_guest(SandboxId id,
                                                                 std::optional<NodeId> node,
                                                                 node::Use use) const {
  if (!node) co_return fail(Code::gone, "sandbox {} is not running", id.str());
  co_return co_await fleet.node(*node).open(std::move(id), use);
}

Task<Result<void>> Parts::pause_each(List list, std::string reason) const {
  const auto wish = [&, now = options.now()](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(all, list(db));
    for (Sandbox& sandbox : all) {
      if (sandbox.state == SandboxState::starting) {
        TRY(database::want_gone(db, sandbox.id, reason, now));
        sandbox.wanted = Wanted::gone;
      } else if (sandbox.wanted == Wanted::running) {
        const auto event = wish_paused(sandbox, {.wakes = true, .reason = reason});
        TRY(database::update_sandbox(db, sandbox, event, now));
      }
    }
    return std::move(all);
  };
  CO_TRY_LET(all, co_await database->write(wish));

  std::map<SandboxId, Task<Outcome>> attempts;
  for (const Sandbox& sandbox : all) {
    const Findings findings{.wanted_gone = sandbox.wanted == Wanted::gone};
    attempts.emplace(sandbox.id, reconciler->reconcile(sandbox.id, findings));
  }
  Result<void> result;
  for (auto& [id, attempt] : attempts) {
    auto outcome = co_await std::move(attempt);
    if (outcome && *outcome && (*outcome)->wanted == Wanted::running) {
      outcome = fail(Code::internal, "{}", (*outcome)->trouble);
    }
    if (!outcome && result) result = wrap(outcome.error(), "pause sandbox {}", id.str());
  }
  co_return result;
}

}  // namespace airlock::control

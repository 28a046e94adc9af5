#include "control/secrets/lockdown.h"

#include <algorithm>

#include "base/log.h"
#include "control/build/jobs.h"
#include "control/build/uploads.h"
#include "control/networks.h"
#include "control/parts.h"
#include "database/archives.h"
#include "database/builds.h"
#include "database/checkpoints.h"
#include "database/copies.h"
#include "database/keys.h"
#include "database/templates.h"
#include "model/transitions.h"
#include "node/archive_service.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr auto reason = "its project's key was revoked";

// Before a lockdown that has not ended says what it waits for.
constexpr Duration quiet_wait = 30s;

}  // namespace

void Lockdown::tick(const Executor& executor) {
  if (stopped_) return;
  for (const auto& [project, revocation] : parts_.keyring->revocations()) {
    if (in_hand_.insert(project).second) spawn(executor, see_through(project));
  }
}

Task<void> Lockdown::stop() {
  stopped_ = true;
  changed_.notify_all();
  while (!in_hand_.empty()) co_await changed_.wait();
  co_await parts_.keyring->stop();
}

Task<void> Lockdown::see_through(ProjectId project) {
  const OnExit leave([&] {
    in_hand_.erase(project);
    changed_.notify_all();
  });
  if (const uint64_t revocation = parts_.keyring->revocations()[project]; revocation != 0) {
    co_await race(while_revoked(project, revocation), keep_locked(project, revocation));
  }
  if (stopped_ || parts_.closed) co_return;
  if (const auto restored = co_await restore(project); !restored) {
    log::warn("resume the sandboxes of project {}: {}", project.str(), restored.error().message);
  }
}

Task<void> Lockdown::while_revoked(const ProjectId& project, uint64_t revocation) {
  while (!stopped_ && parts_.keyring->revocations()[project] == revocation) {
    co_await changed_.wait_until(deadline_in(parts_.options.tick));
  }
}

// It looks on afterwards, for a download or an upload that was already under way.
Task<void> Lockdown::keep_locked(const ProjectId& project, uint64_t revocation) {
  for (bool is_locked = false;; co_await sleep_for(parts_.options.sweep)) {
    auto outcome = is_locked ? ok() : co_await stop_sandboxes(project);
    if (outcome) outcome = co_await remove_copies(project, is_locked);
    parts_.keyring->report_lockdown(project, revocation, outcome);
    is_locked |= outcome.has_value();
  }
}

Task<Result<void>> Lockdown::stop_sandboxes(const ProjectId& project) {
  const auto list = [&](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY_LET(revoked, database::list_revoked_projects(db));
    if (std::ranges::count(revoked, project) == 0) return std::vector<Sandbox>();
    return database::list_unended_of(db, project);
  };
  CO_TRY_LET(sandboxes, co_await parts_.database->read(list));
  // A gateway that does not take its rights is ended, and the pause is due in any case.
  std::ignore = co_await networks_.enforce_stored(std::move(sandboxes));

  CO_TRY_LET(templates, co_await parts_.database->read([&](Connection& db) {
    return database::list_templates(db, project, std::nullopt, INT32_MAX);
  }));
  for (const auto& each : templates) co_await jobs_.interrupt(each.id);
  CO_TRY(co_await parts_.pause_each(list, reason));
  // Cached steps can be run again, and would keep the rest waiting for their upload.
  CO_TRY(co_await parts_.database->write(
      [&](Connection& db) { return database::clear_cache(db, project); }));
  notice_uploads_();
  co_return ok();
}

Task<Result<void>> Lockdown::remove_copies(const ProjectId& project, bool is_locked) {
  CO_TRY(co_await parts_.uploads->clear(project));
  Result<void> outcome;
  const std::vector<NodeId> known = parts_.fleet.all();
  for (const NodeId& id : known) {
    const auto cleared = co_await clear_pool(parts_.fleet.node(id), project, is_locked);
    if (outcome) outcome = cleared;
  }
  CO_TRY(outcome);
  CO_TRY_LET(holders, co_await parts_.database->read(
                          [&](Connection& db) { return database::list_holders(db, project); }));
  std::vector<std::string> missed;
  for (const auto& [id, name, is_lost] : holders) {
    if (is_lost || std::ranges::count(known, id) == 0) missed.push_back(name);
  }
  if (missed.empty()) co_return ok();
  co_return fail(Code::unavailable, "these nodes are lost or only just back, and may have some: {}",
                 join(missed, ", "));
}

Task<Result<void>> Lockdown::clear_pool(node::Service& node, const ProjectId& project,
                                        bool is_locked) {
  bool needs_wipe = !is_locked;
  // These wait for the next attempt, and keep no other on the node.
  std::map<CheckpointId, Error> failed;
  for (const Deadline deadline = patient_deadline(quiet_wait);;
       co_await sleep_for(parts_.options.tick)) {
    CO_TRY_LET(local, co_await node.list_checkpoints());
    CO_TRY_LET(own, co_await parts_.database->read([&](Connection& db) {
      return database::list_checkpoints_of(db, project);
    }));
    size_t left = 0;
    for (const Checkpoint& checkpoint : own) {
      if (std::ranges::count(local, checkpoint.id) == 0 || failed.contains(checkpoint.id)) continue;
      needs_wipe = true;
      const auto removed = co_await remove_copy(node, checkpoint, is_locked);
      if (!removed) failed.emplace(checkpoint.id, removed.error());
      if (removed && !*removed) ++left;
    }
    if (left == 0) break;
    if (steady_now() < deadline) continue;
    if (!failed.empty()) break;
    co_return fail(Code::unavailable,
                   "{} of its checkpoints are not yet encrypted in the object store", left);
  }
  if (!failed.empty()) co_return Failure(failed.begin()->second);
  co_return needs_wipe ? co_await node.wipe_free_space() : ok();
}

Task<Result<bool>> Lockdown::remove_copy(node::Service& node, const Checkpoint& checkpoint,
                                         bool is_locked) {
  // The patrol removes any other.
  if (checkpoint.state != CheckpointState::ready) co_return false;
  const auto keys = parts_.keyring->keys_of(checkpoint.project, vault::KeyUse::encrypt);
  if (!keys && !is_locked) {
    co_return fail(Code::unavailable,
                   "the server has not had the key since it started, and cannot {} checkpoint {}",
                   checkpoint.uploaded_at ? "confirm that the object store has" : "encrypt",
                   checkpoint.id.str());
  }
  if (!checkpoint.uploaded_at) co_return false;
  if (keys) {
    const node::ArchiveAccess access{checkpoint.project, *keys};
    if (auto stored = co_await node.archive().verify(checkpoint.id, access); !stored) {
      const Code code = stored.error().code;
      // A store that does not answer has lost nothing.
      if (code != Code::unavailable && code != Code::timeout) {
        CO_TRY(co_await parts_.database->write(
            [&](Connection& db) { return database::want_uploaded_again(db, checkpoint.id); }));
        notice_uploads_();
      }
      co_return wrap(stored.error(), "find checkpoint {} in the object store", checkpoint.id.str());
    }
  }
  co_return co_await node.remove_checkpoint(checkpoint.id);
}

// Whatever this leaves paused wakes on its next access.
Task<Result<void>> Lockdown::restore(const ProjectId& project) {
  const auto wish = [&,
                     now = parts_.options.now()](Connection& db) -> Result<std::vector<Sandbox>> {
    TRY(database::check_open(db, project));
    TRY_LET(all, database::list_unended_of(db, project));
    for (Sandbox& sandbox : all) {
      const Pause& pause = sandbox.pause;
      if (!sandbox.is_paused() || pause.reason != reason || !pause.wakes) continue;
      // It gets the time that it had left, or as after an outage enough for its caller to extend
      // it.
      const auto left = std::max<Duration>(
          sandbox.deadline.value_or(sandbox.stopped_at) - sandbox.stopped_at, parts_.options.grace);
      const auto event =
          wish_running(sandbox, Contents::full, ceil<std::chrono::seconds>(left), now);
      TRY(database::update_sandbox(db, sandbox, event, now));
    }
    return std::move(all);
  };
  CO_TRY_LET(sandboxes, co_await parts_.database->write(wish));
  for (const Sandbox& sandbox : sandboxes) parts_.reconciler->notice(sandbox.id, {});
  co_return co_await networks_.enforce_stored(std::move(sandboxes));
}

}  // namespace airlock::control

#include "control/checkpoints.h"

#include <algorithm>

#include "control/lookups.h"
#include "control/paging.h"
#include "control/parts.h"
#include "database/archives.h"
#include "database/checkpoints.h"
#include "database/inheritance.h"
#include "database/snapshots.h"
#include "database/templates.h"
#include "model/limits.h"
#include "model/transitions.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

Result<void> check_room_for_manual(Connection& db, const SandboxId& id, uint64_t budget) {
  TRY_LET(history, database::list_history(db, id));
  std::erase_if(history, [](const Checkpoint& each) { return each.cause != Cause::manual; });
  uint64_t bytes = 0;
  for (const Checkpoint& each : history) bytes += each.added_bytes;
  if (history.size() < max_manual_checkpoints && bytes < budget) return ok();
  return fail(Code::too_large,
              "sandbox {} has {} manual checkpoints of {} in all, and may have {}, or {}: delete "
              "one first",
              id.str(), history.size(), human_size(bytes), max_manual_checkpoints,
              human_size(budget));
}

Result<Snapshot> record_snapshot(Connection& db, const Sandbox& sandbox,
                                 const std::optional<std::string>& name,
                                 const CheckpointId& checkpoint, WallTime now) {
  TRY(find_own_live(db, sandbox.project, sandbox.id));
  TRY(require_ready(db, checkpoint));
  Snapshot snapshot{
      TemplateId::generate(), sandbox.project, name, checkpoint, sandbox.id, sandbox.shape, now};
  if (name) {
    TRY_LET(built, database::find_template(db, sandbox.project, *name));
    if (built)
      return fail(Code::conflict, "{} is the name of a template: delete that first", *name);
    TRY_LET(earlier, database::find_snapshot(db, sandbox.project, *name));
    if (earlier) snapshot.id = earlier->id;
    if (earlier) snapshot.name = earlier->name;
  }
  TRY_LET(environment, database::read_environment(db, sandbox.id));
  TRY_LET(setup, database::read_setup(db, sandbox.id));
  TRY(database::write_snapshot(db, snapshot, environment, setup));
  TRY(database::make_durable(db, checkpoint));
  return snapshot;
}

}  // namespace

Task<Result<Checkpoint>> Checkpoints::take(ProjectId project, SandboxId id, Contents contents) {
  CO_TRY_LET(sandbox, co_await parts_.find_awake(project, id));
  CO_TRY(co_await parts_.database->read([&](Connection& db) {
    return check_room_for_manual(db, id, parts_.options.lifecycle.checkpoint_budget);
  }));
  CO_TRY_LET(taken, co_await parts_.present_of(sandbox, contents, Cause::manual));
  co_return co_await parts_.database->read(
      [&](Connection& db) { return require_ready(db, taken); });
}

Task<Result<std::vector<Checkpoint>>> Checkpoints::list(ProjectId project, SandboxId id) {
  return parts_.database->read([project, id](Connection& db) -> Result<std::vector<Checkpoint>> {
    TRY_LET(sandbox, find_own_live(db, project, id));
    TRY_LET(all, database::list_restorable(db, sandbox));
    for (Checkpoint& each : all) {
      TRY_LET(bytes, database::uploaded_bytes(db, each.id));
      each.uploaded_bytes = bytes;
    }
    return std::move(all);
  });
}

Task<Result<void>> Checkpoints::remove(ProjectId project, SandboxId id, CheckpointId checkpoint) {
  return parts_.database->write([project, id, checkpoint](Connection& db) -> Result<void> {
    TRY_LET(sandbox, find_own_live(db, project, id));
    TRY(find_restorable(db, sandbox, checkpoint));
    if (checkpoint == sandbox.head || checkpoint == sandbox.rollback_to) {
      return fail(Code::conflict, "the present of sandbox {} rests on checkpoint {}", id.str(),
                  checkpoint.str());
    }
    if (checkpoint == sandbox.born_from) {
      return fail(Code::conflict, "sandbox {} was made from checkpoint {}, and keeps it for life",
                  id.str(), checkpoint.str());
    }
    return database::drop_from_history(db, checkpoint);
  });
}

Task<Result<std::optional<CheckpointId>>> Checkpoints::roll_back(ProjectId project, SandboxId id,
                                                                 CheckpointId checkpoint) {
  CO_TRY_LET(before, co_await parts_.find(project, id));
  CO_TRY(parts_.keyring->refuse_if_revoked(project));
  CO_TRY_LET(target, co_await parts_.database->read(
                         [&](Connection& db) { return find_restorable(db, before, checkpoint); }));
  if (auto usable = co_await parts_.placer.prepare(id, {checkpoint, target.contents}); !usable) {
    co_return Failure(co_await parts_.steps->offer_another(before, checkpoint, usable.error()));
  }

  CO_TRY(co_await parts_.find_at_rest(project, id));
  if (parts_.closed) co_return stopping();
  const auto wish = [&](Connection& db, Sandbox& sandbox, WallTime now) -> Result<std::string> {
    TRY(find_restorable(db, sandbox, checkpoint));
    if (!sandbox.is_running() && !sandbox.is_paused()) {
      return fail(Code::conflict, "another call is pausing or resuming sandbox {}", id.str());
    }
    return wish_rolled_back(sandbox, checkpoint, now);
  };
  CO_TRY_LET(wished, co_await parts_.amend(project, id, wish));
  const auto done = co_await parts_.fulfil(wished, [&](const Sandbox& latest) {
    return latest.epoch > wished.epoch && !latest.rollback_to && latest.trouble.empty() &&
           latest.state == SandboxState::running;
  });
  if (!done) co_return wrap(done.error(), "roll sandbox {} back", id.str());

  if (wished.state == SandboxState::paused) co_return wished.head;
  if (!wished.lifecycle.durable) co_return std::nullopt;
  CO_TRY_LET(history, co_await parts_.database->read(
                          [&](Connection& db) { return database::list_history(db, id); }));
  // If its VM died just then, the present was kept as a crash.
  const auto undo = std::ranges::find_if(history, [](const Checkpoint& each) {
    return each.cause == Cause::rollback || each.cause == Cause::crash;
  });
  co_return undo == history.end() ? std::nullopt : std::optional(undo->id);
}

Task<Result<Snapshot>> Checkpoints::snapshot(ProjectId project, SandboxId id,
                                             std::optional<std::string> name, Contents contents) {
  if (name) {
    name = plain_template_name(*name);
    CO_TRY(check_snapshot_name("name", *name));
  }
  CO_TRY_LET(sandbox, co_await parts_.find_at_rest(project, id));
  CO_TRY_LET(checkpoint, co_await parts_.present_of(sandbox, contents, Cause::snapshot));
  CO_TRY_LET(taken, co_await parts_.database->read(
                        [&](Connection& db) { return require_ready(db, checkpoint); }));
  if (contents == Contents::disk && taken.contents == Contents::full) {
    co_return fail(
        Code::conflict,
        "sandbox {} is paused with its memory: resume it for a snapshot of its disk alone",
        id.str());
  }
  co_return co_await parts_.database->write([&, now = parts_.options.now()](Connection& db) {
    return record_snapshot(db, sandbox, name, checkpoint, now);
  });
}

Task<Result<SnapshotPage>> Checkpoints::list_snapshots(ProjectId project, ListSnapshots request) {
  return parts_.database->read([project, request](Connection& db) -> Result<SnapshotPage> {
    TRY_LET(after, parse_page(request.limit, request.page_token));
    database::SnapshotListing listing{request.sandbox, std::nullopt, after, request.limit + 1};
    if (request.name && !request.name->empty()) listing.name = plain_template_name(*request.name);
    // Such as "airlock/", which must not pass for no filter.
    if (listing.name == "") return SnapshotPage();
    TRY_LET(found, database::list_snapshots(db, project, listing));
    auto token = cut_to_page(found, request.limit, &Snapshot::created_at);
    return SnapshotPage{std::move(found), std::move(token)};
  });
}

Task<Result<void>> Checkpoints::remove_snapshot(ProjectId project, std::string name) {
  return parts_.database->write([project, name](Connection& db) -> Result<void> {
    TRY_LET(snapshot, database::find_snapshot(db, project, plain_template_name(name)));
    if (snapshot) return database::erase_snapshot(db, snapshot->id);
    return fail(Code::not_found, "snapshot \"{}\" was not found", printable(name, 64));
  });
}

}  // namespace airlock::control

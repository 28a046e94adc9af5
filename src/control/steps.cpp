#include "control/steps.h"

#include <algorithm>

#include "control/sandboxes.h"
#include "database/checkpoints.h"
#include "database/inheritance.h"
#include "database/networks.h"
#include "database/sandboxes.h"
#include "database/sealing.h"
#include "database/secrets.h"
#include "model/transitions.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr auto vm_is_missing = "its VM is no longer on the node";

std::string died(const std::string& death) { return "its VM died: " + printable(death); }

std::string reason_to_end(const Sandbox& sandbox, Step step, const Seen& seen,
                          const std::string& death) {
  const bool dozed_past_deadline = step == Step::expire && sandbox.expires_at == sandbox.deadline;
  if (step == Step::time_out || dozed_past_deadline) return "it reached its timeout";
  if (step == Step::expire) return "it was paused for longer than its retention";
  if (step == Step::abandon) return "the call that created it was cut off";
  return seen.vm == VmReport::missing ? vm_is_missing : died(death);
}

std::optional<Pause> pause_for(Step step, const Lifecycle& lifecycle) {
  if (step == Step::doze) {
    return Pause{
        .wakes = true, .reason = "it was idle", .deadline_counts = !lifecycle.pause_on_timeout};
  }
  if (step != Step::time_out || !lifecycle.pause_on_timeout) return std::nullopt;
  return Pause{.contents = *lifecycle.pause_on_timeout,
               .wakes = lifecycle.auto_resume,
               .reason = "it reached its timeout"};
}

Environment guest_environment(const Sandbox& sandbox, Environment environment,
                              const std::vector<Attachment>& secrets) {
  for (const Attachment& secret : secrets) {
    for (const auto& name : secret.variables())
      environment.emplace(name, placeholder_for(secret.name));
  }
  environment["E2B_SANDBOX"] = "true";
  environment["E2B_SANDBOX_ID"] = sandbox.id.str();
  environment["E2B_TEMPLATE_ID"] = sandbox.template_id.str();
  return environment;
}

Result<node::StartSandbox> start_request(Connection& db, const Sandbox& sandbox) {
  TRY(database::check_open(db, sandbox.project));
  TRY_LET(secrets, database::read_usable(db, sandbox.id));
  TRY_LET(environment, database::read_environment(db, sandbox.id));
  TRY_LET(rights, database::read_rights(db, sandbox.id));
  TRY_LET(setup, database::read_setup(db, sandbox.id));
  return node::StartSandbox{
      .id = sandbox.id,
      .epoch = sandbox.epoch,
      .template_id = sandbox.template_id,
      .environment = guest_environment(sandbox, std::move(environment), secrets),
      .rights = std::move(rights),
      .shape = sandbox.shape,
      .setup = std::move(setup),
      .boots = sandbox.is_builder};
}

}  // namespace

Steps::Steps(std::shared_ptr<database::Database> database, node::Service& node,
             std::shared_ptr<Captures> captures, Clock now)
    : database_(std::move(database)),
      node_(node),
      captures_(std::move(captures)),
      now_(std::move(now)) {}

Task<Outcome> Steps::reread(const SandboxId& id) {
  return database_->read([id](Connection& db) { return database::find_sandbox(db, id); });
}

Task<Outcome> Steps::amend(const SandboxId& id, Change change) {
  return database_->write([id, change, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, id));
    if (!latest || latest->wanted == Wanted::gone) return latest;
    const std::string event = change(*latest, now);
    TRY(database::update_sandbox(db, *latest, event, now));
    return latest;
  });
}

// The VM gets the rights of today, whatever they were when its checkpoint was taken.
Task<Result<void>> Steps::start_vm(const Sandbox& sandbox, std::optional<node::Origin> origin,
                                   bool is_template) {
  CO_TRY_LET(request,
             co_await database_->read([&](Connection& db) { return start_request(db, sandbox); }));
  request.origin = std::move(origin);
  if (is_template && sandbox.state == SandboxState::starting) request.pool = sandbox.template_name;
  const uint64_t revision = request.rights.revision;
  CO_TRY(co_await node_.start(std::move(request)));

  // They may have changed meanwhile. A later change finds the VM on the node.
  auto rights = co_await database_->read(
      [&](Connection& db) { return database::read_rights(db, sandbox.id); });
  if (rights && rights->revision == revision) co_return ok();
  const auto enforced =
      rights ? co_await node_.enforce(sandbox.id, sandbox.epoch, *rights) : Failure(rights.error());
  if (!enforced) std::ignore = co_await node_.destroy(sandbox.id, sandbox.epoch);
  co_return enforced;
}

// Gives what of the checkpoint was restored.
Task<Result<Contents>> Steps::restore(const Sandbox& sandbox, const CheckpointId& id) {
  CO_TRY_LET(checkpoint, co_await database_->read(
                             [&](Connection& db) { return database::find_checkpoint(db, id); }));
  if (!checkpoint) co_return fail(Code::not_found, "checkpoint {} is not recorded", id.str());
  const bool full =
      checkpoint->contents == Contents::full && sandbox.pause.contents == Contents::full;
  const node::Origin origin{id, full ? Contents::full : Contents::disk};
  const auto started = co_await start_vm(sandbox, origin, checkpoint->cause == Cause::build);
  if (started) co_return origin.contents;
  // It is tried all the same, since a guest that was only slow would lose its memory for nothing.
  if (full && !checkpoint->guest_answered && started.error().code == Code::timeout) {
    co_return fail(Code::conflict, "{}", unresponsive_at_pause);
  }
  if (started.error().code != Code::internal) co_return Failure(started.error());
  co_return fail(
      Code::internal, "checkpoint {} did not start: {}{}", id.str(), started.error().message,
      full ? "; a sandbox that is paused at it may still be resumed without its memory" : "");
}

Task<Outcome> Steps::start(const Sandbox& sandbox, std::function<bool()> take_waiter) {
  Result<void> started;
  if (sandbox.head) {
    started = (co_await restore(sandbox, *sandbox.head)).map([](Contents) {});
  } else {
    started = co_await start_vm(sandbox, std::nullopt, true);
  }
  const bool awaited = take_waiter();
  // Synced, or after a loss of power this would pass for a create that was cut off.
  CO_TRY_LET(record, co_await database_->write([&, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    if (!latest || latest->wanted == Wanted::gone) return latest;
    // The node has kept nothing of a start that failed, and neither do we.
    if (!started) TRY(database::erase_sandbox(db, sandbox.id));
    if (started && awaited) TRY(database::record_running(db, sandbox.id, now));
    return database::find_sandbox(db, sandbox.id);
  }));
  if (!record && !started) co_return Failure(started.error());
  co_return record;
}

Task<Outcome> Steps::wish(const Sandbox& sandbox, Step step, const Seen& seen, std::string death) {
  return database_->write(
      [id = sandbox.id, step, seen, death, now = now_()](Connection& db) -> Outcome {
        // A caller may have moved the deadline since the record was read.
        TRY_LET(latest, database::find_sandbox(db, id));
        if (!latest || plan(*latest, seen) != step) return latest;
        if (const auto pause = pause_for(step, latest->lifecycle)) {
          const std::string event = wish_paused(*latest, *pause);
          TRY(database::update_sandbox(db, *latest, event, now));
        } else {
          TRY(database::want_gone(db, id, reason_to_end(*latest, step, seen, death), now));
        }
        return database::find_sandbox(db, id);
      });
}

Task<Outcome> Steps::pause(const Sandbox& sandbox) {
  if (sandbox.rollback_to && !sandbox.lifecycle.durable) {
    co_return co_await amend(sandbox.id, [](Sandbox& latest, WallTime now) {
      return latest.rollback_to ? record_paused(latest, *latest.rollback_to, now) : "";
    });
  }
  const Capture capture{
      .contents = sandbox.pause.contents,
      .cause = sandbox.rollback_to ? Cause::rollback : Cause::pause,
      .needs_healthy_guest = sandbox.pause.needs_healthy_guest,
      .then = [now = now_](Connection&, Sandbox& latest, const Checkpoint& checkpoint) {
        return record_paused(latest, checkpoint.id, now());
      }};
  const auto taken = co_await captures_->take(sandbox, capture);
  if (taken) co_return co_await reread(sandbox.id);

  // If the VM has died, that is heard of by itself.
  std::ignore = co_await node_.carry_on(sandbox.id, sandbox.epoch);
  CO_TRY_LET(record, co_await amend(sandbox.id, [&](Sandbox& latest, WallTime) {
               return record_failed_pause(latest, taken.error().message);
             }));
  if (!record || record->wanted == Wanted::gone) co_return record;
  co_return Failure(taken.error());
}

Task<Outcome> Steps::salvage(const Sandbox& sandbox, std::string death) {
  const Capture capture{
      .contents = Contents::disk,
      .cause = Cause::crash,
      .then = [now = now_, death](Connection&, Sandbox& latest, const Checkpoint& checkpoint) {
        return record_crash(latest, checkpoint.id, died(death), now());
      }};
  const auto taken = co_await captures_->take(sandbox, capture);
  // The power failed before the disk had reached the pool.
  if (!taken && taken.error().code == Code::not_found) co_return co_await fall_back(sandbox);
  CO_TRY_LET(record, co_await reread(sandbox.id));
  if (taken || !record || record->wanted == Wanted::gone) co_return record;
  co_return wrap(taken.error(), "keep the disk of its VM, which has died");
}

// The head first, then newest first.
Task<Result<std::vector<Checkpoint>>> Steps::find_available(const Sandbox& sandbox) {
  CO_TRY_LET(local, co_await node_.list_checkpoints());
  CO_TRY_LET(all, co_await database_->read(
                      [&](Connection& db) { return database::list_restorable(db, sandbox); }));
  std::erase_if(all, [&](const Checkpoint& each) {
    return !each.uploaded_at && std::ranges::count(local, each.id) == 0;
  });
  const auto head =
      std::ranges::find_if(all, [&](const auto& each) { return each.id == sandbox.head; });
  if (head != all.end()) std::rotate(all.begin(), head, head + 1);
  co_return std::move(all);
}

Task<Outcome> Steps::fall_back(const Sandbox& sandbox) {
  CO_TRY_LET(available, co_await find_available(sandbox));
  if (available.empty()) {
    co_return co_await database_->write([&, now = now_()](Connection& db) -> Outcome {
      TRY(database::want_gone(
          db, sandbox.id, fmt::format("{}, nor is a checkpoint of it left", vm_is_missing), now));
      return database::find_sandbox(db, sandbox.id);
    });
  }
  const Checkpoint& newest = available.front();
  const auto reason = fmt::format("{}, and what it did after {} is lost", vm_is_missing,
                                  to_rfc3339(newest.taken_at));
  co_return co_await amend(sandbox.id, [&](Sandbox& latest, WallTime now) {
    return record_crash(latest, newest.id, reason, now);
  });
}

Task<Outcome> Steps::release(const Sandbox& sandbox) {
  if (auto destroyed = co_await node_.destroy(sandbox.id, sandbox.epoch); !destroyed) {
    co_return wrap(destroyed.error(), "destroy its VM");
  }
  co_return sandbox;
}

Task<Error> Steps::offer_another(const Sandbox& sandbox, const CheckpointId& refused, Error error) {
  if (error.code == Code::not_found) error.code = Code::conflict;
  if (error.code != Code::conflict && error.code != Code::internal) co_return error;
  if (error.message.ends_with(unresponsive_at_pause)) co_return error;
  const auto available = co_await find_available(sandbox);
  for (const Checkpoint& other : available.value_or(std::vector<Checkpoint>())) {
    if (other.id == refused) continue;
    error.message += fmt::format("; the sandbox can be rolled back to checkpoint {}, of {}",
                                 other.id.str(), to_rfc3339(other.taken_at));
    break;
  }
  co_return error;
}

Task<Outcome> Steps::resume(const Sandbox& sandbox) {
  // An earlier attempt may have got as far as a VM.
  CO_TRY(co_await release(sandbox));
  CO_TRY_LET(record, co_await amend(sandbox.id, [](Sandbox& latest, WallTime) {
               if (latest.wanted == Wanted::running) ++latest.epoch;
               return "";
             }));
  if (!record || record->wanted != Wanted::running) co_return record;

  const CheckpointId from = record->rollback_to.value_or(record->head.value());
  const auto restored = co_await restore(*record, from);
  if (restored) {
    co_return co_await amend(sandbox.id, [&](Sandbox& latest, WallTime now) {
      return record_resumed(latest, from, *restored, now);
    });
  }
  Error error = co_await offer_another(*record, from, restored.error());
  if (record->rollback_to && !record->lifecycle.durable && record->head == from) {
    error.message = "its present is dropped, as its durability is none, and " + error.message;
  }
  CO_TRY_LET(after, co_await amend(sandbox.id, [&](Sandbox& latest, WallTime now) {
               return record_failed_resume(latest, error.message, now);
             }));
  if (!after || after->wanted == Wanted::gone) co_return after;
  co_return Failure(error);
}

Task<Outcome> Steps::destroy(const Sandbox& sandbox) {
  CO_TRY(co_await release(sandbox));
  co_return co_await database_->write_unsynced([&, now = now_()](Connection& db) -> Outcome {
    TRY(database::record_ended(db, sandbox.id, now));
    return database::find_sandbox(db, sandbox.id);
  });
}

}  // namespace airlock::control

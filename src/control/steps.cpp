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

std::string died(const std::string& death) { return "its VM died: " + printable(death); }

std::string reason_to_end(const Sandbox& sandbox, Step step, const Seen& seen,
                          const std::string& death) {
  const bool dozed_past_deadline = step == Step::expire && sandbox.expires_at == sandbox.deadline;
  if (step == Step::time_out || dozed_past_deadline) return "it reached its timeout";
  if (step == Step::expire) return "it was paused for longer than its retention";
  if (step == Step::abandon && !sandbox.node) return why_missing(sandbox);
  if (step == Step::abandon && seen.evicted) return "its node was drained";
  if (step == Step::abandon) return "the call that created it was cut off";
  return seen.vm == VmReport::missing ? why_missing(sandbox) : died(death);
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

std::string why_missing(const Sandbox& sandbox) {
  return sandbox.node ? "its VM is no longer on the node" : "its node was lost";
}

bool is_overtaken(const Sandbox& as_read, const Sandbox& latest) {
  return latest.wanted == Wanted::gone || latest.state != as_read.state ||
         latest.epoch != as_read.epoch || latest.node != as_read.node;
}

Steps::Steps(std::shared_ptr<database::Database> database, Fleet& fleet,
             std::shared_ptr<Captures> captures, std::shared_ptr<Decisions> decisions, Clock now)
    : database_(std::move(database)),
      fleet_(fleet),
      placer_(database_, fleet),
      captures_(std::move(captures)),
      decisions_(std::move(decisions)),
      now_(std::move(now)) {}

Task<Outcome> Steps::read(const SandboxId& id) {
  return database_->read([id](Connection& db) { return database::find_sandbox(db, id); });
}

Task<Outcome> Steps::amend(const Sandbox& as_read, Change change) {
  return database_->write([as_read, change, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, as_read.id));
    if (!latest || is_overtaken(as_read, *latest)) return latest;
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
  node::Service& node = fleet_.node(sandbox.node.value());
  CO_TRY(co_await node.start(std::move(request)));

  // They may have changed meanwhile. A later change finds the VM on the node.
  auto rights = co_await database_->read(
      [&](Connection& db) { return database::read_rights(db, sandbox.id); });
  if (rights && rights->revision == revision) co_return ok();
  const auto enforced =
      rights ? co_await node.enforce(sandbox.id, sandbox.epoch, *rights) : Failure(rights.error());
  if (!enforced) std::ignore = co_await end_vm(sandbox);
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
  // A node that did not answer may have started it all the same.
  const bool in_doubt = !started && node::is_out_of_reach(started.error());
  // Synced, or after a loss of power this would pass for a create that was cut off.
  CO_TRY_LET(record, co_await database_->write([&, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    if (!latest || is_overtaken(sandbox, *latest)) return latest;
    if (in_doubt) TRY(database::want_gone(db, sandbox.id, "its node did not answer", now));
    // The node has kept nothing of a start that failed, and neither do we.
    if (!started && !in_doubt) TRY(database::erase_sandbox(db, sandbox.id));
    if (started && awaited) TRY(database::record_running(db, sandbox.id, now));
    return database::find_sandbox(db, sandbox.id);
  }));
  if (!started && (!record || in_doubt)) co_return Failure(started.error());
  co_return record;
}

Task<Outcome> Steps::wish(const Sandbox& sandbox, Step step, const Seen& seen, std::string death) {
  return database_->write([sandbox, step, seen, death, now = now_()](Connection& db) -> Outcome {
    const SandboxId& id = sandbox.id;
    // A caller may have moved the deadline since the record was read.
    TRY_LET(latest, database::find_sandbox(db, id));
    if (!latest || is_overtaken(sandbox, *latest) || plan(*latest, seen) != step) return latest;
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
    co_return co_await amend(sandbox, [](Sandbox& latest, WallTime now) {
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
  if (taken) co_return co_await read(sandbox.id);

  // If the VM has died, that is heard of by itself.
  const auto thawed =
      co_await fleet_.node(sandbox.node.value()).carry_on(sandbox.id, sandbox.epoch);
  // It may stand still, so the wish stands too, until the node answers or is lost.
  if (!thawed && node::is_out_of_reach(thawed.error())) co_return Failure(taken.error());
  CO_TRY_LET(record, co_await amend(sandbox, [&](Sandbox& latest, WallTime) {
               return record_failed_pause(latest, taken.error().message);
             }));
  if (!record || is_overtaken(sandbox, *record)) co_return record;
  co_return Failure(taken.error());
}

Task<Outcome> Steps::move(const Sandbox& sandbox) {
  CO_TRY_LET(record, co_await amend(sandbox, [](Sandbox& latest, WallTime) {
               return latest.is_running() ? wish_moved(latest) : "";
             }));
  if (!record || is_overtaken(sandbox, *record) || !record->is_running()) co_return record;
  co_return co_await pause(*record);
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
  CO_TRY_LET(record, co_await read(sandbox.id));
  if (taken || !record || is_overtaken(sandbox, *record)) co_return record;
  co_return wrap(taken.error(), "keep the disk of its VM, which has died");
}

Task<Result<void>> Steps::end_vm(const Sandbox& sandbox) {
  if (!sandbox.node) co_return ok();
  const auto destroyed = co_await fleet_.node(*sandbox.node).destroy(sandbox.id, sandbox.epoch);
  if (!destroyed) co_return wrap(destroyed.error(), "destroy its VM");

  // Once the sandbox has no node, whoever reads its egress log would not know which one to ask.
  std::ignore = co_await decisions_->store(*sandbox.node, std::nullopt);
  co_return ok();
}

Task<Outcome> Steps::release(const Sandbox& sandbox) {
  CO_TRY(co_await end_vm(sandbox));
  co_return co_await database_->write_unsynced([&, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    if (!latest || is_overtaken(sandbox, *latest)) return latest;
    latest->node.reset();
    TRY(database::update_sandbox(db, *latest, "", now));
    return latest;
  });
}

Task<Outcome> Steps::destroy(const Sandbox& sandbox) {
  CO_TRY(co_await end_vm(sandbox));
  co_return co_await database_->write_unsynced([&, now = now_()](Connection& db) -> Outcome {
    TRY(database::record_ended(db, sandbox.id, now));
    return database::find_sandbox(db, sandbox.id);
  });
}

}  // namespace airlock::control

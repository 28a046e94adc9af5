#include "control/captures.h"

#include "base/log.h"
#include "base/metrics.h"
#include "control/lookups.h"
#include "database/checkpoints.h"
#include "database/copies.h"
#include "database/replicas.h"
#include "database/sandboxes.h"
#include "model/retention.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr size_t max_under_way = 4096;

metrics::Counter attempts({"airlock_checkpoint_attempts_total",
                           "Checkpoints that were begun.",
                           {"outcome"}},
                          {{"taken"}, {"failed"}, {"overtaken"}});
metrics::Histogram stops({"airlock_checkpoint_stop_seconds",
                          "Time that a guest stood still for a checkpoint.",
                          {"contents"}});

void count(const Result<Checkpoint>& outcome) {
  if (!outcome) return attempts.add({outcome.error().code == Code::gone ? "overtaken" : "failed"});
  attempts.add({"taken"});
  stops.observe({to_string(outcome->contents)}, outcome->stopped_for);
}

node::Purpose purpose_of(Cause cause) {
  if (cause == Cause::crash) return node::Purpose::salvage;
  const bool ends_vm = cause == Cause::pause || cause == Cause::rollback;
  return ends_vm ? node::Purpose::pause : node::Purpose::run_on;
}

Result<void> thin_history(Connection& db, const Sandbox& sandbox, uint64_t budget, WallTime now) {
  TRY_LET(history, database::list_history(db, sandbox.id));
  for (const auto& id : thin_out(history, sandbox.head, budget, now)) {
    if (id != sandbox.rollback_to) TRY(database::drop_from_history(db, id));
  }
  return ok();
}

}  // namespace

struct Captures::Job {
  Sandbox sandbox;
  Capture capture;
  CheckpointId id = CheckpointId::generate();
  std::optional<Result<Checkpoint>> outcome;
};

Captures::Captures(Executor executor, std::shared_ptr<database::Database> database, Fleet& fleet,
                   std::shared_ptr<Claims> claims, Options options)
    : executor_(std::move(executor)),
      database_(std::move(database)),
      fleet_(fleet),
      claims_(std::move(claims)),
      options_(std::move(options)) {}

Task<Result<Checkpoint>> Captures::take(Sandbox sandbox, Capture capture) {
  if (stopped_) co_return stopping();
  if (!sandbox.node) co_return fail(Code::gone, "sandbox {} is not running", sandbox.id.str());
  if (under_way_.size() >= max_under_way && purpose_of(capture.cause) == node::Purpose::run_on) {
    co_return fail(Code::exhausted, "{} checkpoints are being taken already", under_way_.size());
  }
  const auto job = std::make_shared<Job>(Job{std::move(sandbox), std::move(capture)});
  under_way_.insert(job->id);
  spawn(executor_, run(shared_from_this(), job));
  while (!job->outcome) co_await ended_.wait();
  co_return *job->outcome;
}

Task<void> Captures::run(std::shared_ptr<Captures> self, std::shared_ptr<Job> job) {
  try {
    job->outcome = co_await self->carry_out(*job);
  } catch (const std::exception& exception) {
    job->outcome = fail(Code::internal, "{}", exception.what());
  }
  count(*job->outcome);
  self->under_way_.erase(job->id);
  self->ended_.notify_all();
  // A restore follows these at once, and the upload would take the disk and the CPU from it.
  if (job->capture.cause == Cause::fork || job->capture.cause == Cause::rollback) {
    co_await sleep_for(2 * self->options_.node_tick);
    if (self->stopped_) co_return;
  }
  self->changed(*job->sandbox.node);
}

// Whatever a failure leaves is still recorded as being taken, and doom_unused() finds it.
Task<Result<Checkpoint>> Captures::carry_out(const Job& job) {
  const Sandbox& sandbox = job.sandbox;
  const Capture& capture = job.capture;
  Checkpoint checkpoint{.id = job.id,
                        .project = sandbox.project,
                        .sandbox = sandbox.id,
                        .contents = capture.contents,
                        .cause = capture.cause,
                        .taken_at = options_.now(),
                        .durable = sandbox.lifecycle.durable};
  const NodeId& node = sandbox.node.value();
  const auto claim = claims_->hold(database::checkpoint_claim(job.id));
  CO_TRY(co_await database_->write([&](Connection& db) -> Result<void> {
    TRY(claims_->take(db, claim));
    TRY(database::insert_checkpoint(db, checkpoint));
    return database::add_copy(db, job.id, node);
  }));

  CO_TRY_LET(taken, co_await fleet_.node(node).checkpoint(
                        {sandbox.id, sandbox.epoch, job.id, capture.contents,
                         purpose_of(capture.cause), capture.needs_healthy_guest}));
  checkpoint.state = CheckpointState::ready;
  checkpoint.added_bytes = taken.added_bytes;
  checkpoint.guest_answered = taken.guest_answered;
  checkpoint.stopped_for = taken.stopped_for;

  CO_TRY(co_await database_->write([&, now = options_.now()](Connection& db) -> Result<void> {
    TRY_LET(latest, find_own(db, sandbox.project, sandbox.id));
    if (latest.wanted == Wanted::gone) return ended(latest);
    if (latest.epoch != sandbox.epoch || latest.state != SandboxState::running ||
        latest.node != node) {
      return fail(Code::gone, "sandbox {} was paused, or died, meanwhile", sandbox.id.str());
    }
    TRY(database::record_taken(db, checkpoint, taken.runtime, taken.machine));
    latest.head = checkpoint.id;
    TRY_LET(event, capture.then ? capture.then(db, latest, checkpoint) : std::string());
    TRY(database::update_sandbox(db, latest, event, now));
    return thin_history(db, latest, options_.lifecycle.checkpoint_budget, now);
  }));
  co_return checkpoint;
}

Task<Result<void>> Captures::doom_unused() {
  // Writes run in order, so one that is recorded by the time of this job was under way before it.
  return database_->write([spared = under_way_](Connection& db) -> Result<void> {
    TRY_LET(unused, database::list_unused_checkpoints(db));
    for (const auto& id : unused) TRY(database::mark_deleting(db, id));
    TRY_LET(unfinished, database::list_unclaimed_drafts(db));
    for (const auto& id : unfinished) {
      if (!spared.contains(id)) TRY(database::mark_deleting(db, id));
    }
    return database::erase_removed_checkpoints(db);
  });
}

Task<Result<void>> Captures::remove_doomed(NodeId node) {
  CO_TRY_LET(doomed, co_await database_->read(
                         [&](Connection& db) { return database::list_doomed_copies(db, node); }));
  Result<void> outcome;
  for (const auto& id : doomed) {
    const auto removed = co_await fleet_.node(node).remove_checkpoint(id);
    if (!removed) outcome = wrap(removed.error(), "remove checkpoint {}", id.str());
    if (!removed && removed.error().code == Code::unavailable) break;
    if (!removed || !*removed) continue;
    CO_TRY(co_await database_->write_unsynced(
        [&](Connection& db) { return database::erase_copy(db, id, node); }));
    changed(node);
  }
  co_return outcome;
}

Task<Result<void>> Captures::set_strays_aside(NodeId node) {
  CO_TRY_LET(held, co_await fleet_.node(node).list_checkpoints());
  for (const auto& id : held) {
    CO_TRY_LET(record, co_await database_->read(
                           [&](Connection& db) { return database::find_checkpoint(db, id); }));
    if (record) continue;
    if (const auto moved = co_await fleet_.node(node).set_checkpoint_aside(id); !moved) {
      log::warn("{}", moved.error().message);
    }
  }
  co_return ok();
}

Task<void> Captures::stop() {
  stopped_ = true;
  while (!under_way_.empty()) co_await ended_.wait();
}

}  // namespace airlock::control

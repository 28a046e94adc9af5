// The steps that bring a sandbox back from a checkpoint.
#include <algorithm>
#include <set>

#include "control/sandboxes.h"
#include "control/steps.h"
#include "database/checkpoints.h"
#include "database/database.h"
#include "database/nodes.h"
#include "database/sandboxes.h"
#include "model/transitions.h"

namespace airlock::control {
namespace {

using database::Connection;

// Within one attempt. The reconciler makes more.
constexpr Duration wait_for_upload = 10s;

}  // namespace

// The head first, then newest first.
Task<Result<std::vector<Checkpoint>>> Steps::find_available(const Sandbox& sandbox) {
  CO_TRY_LET(all, co_await database_->read(
                      [&](Connection& db) { return database::list_restorable(db, sandbox); }));
  std::set<NodeId> asked;
  std::set<CheckpointId> pooled;
  for (const Checkpoint& each : all) {
    if (each.uploaded_at) continue;
    CO_TRY_LET(whereabouts, co_await placer_.whereabouts_of(each.id));
    for (const NodeId& holder : whereabouts.holders) {
      if (!asked.insert(holder).second) continue;
      CO_TRY_LET(its, co_await fleet_.node(holder).list_checkpoints());
      pooled.insert(its.begin(), its.end());
    }
  }
  std::erase_if(all,
                [&](const auto& each) { return !each.uploaded_at && !pooled.contains(each.id); });
  const auto head =
      std::ranges::find_if(all, [&](const auto& each) { return each.id == sandbox.head; });
  if (head != all.end()) std::rotate(all.begin(), head, head + 1);
  co_return std::move(all);
}

Task<Outcome> Steps::recover_from(const Sandbox& sandbox, const std::vector<Checkpoint>& available,
                                  std::string_view cause) {
  const auto reason = fmt::format("{}, and what it did after {} is lost", cause,
                                  to_rfc3339(available.front().taken_at));
  return database_->write([sandbox, available, reason, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    if (!latest || is_overtaken(sandbox, *latest)) return latest;
    // If their node came back and uploaded them, a later recovery would take up the line that lost.
    TRY_LET(history, database::list_history(db, sandbox.id));
    for (const Checkpoint& later : history) {
      if (later.id == available.front().id) break;
      if (std::ranges::count(available, later.id, &Checkpoint::id) == 0)
        TRY(database::drop_from_history(db, later.id));
    }
    const std::string event = record_crash(*latest, available.front().id, reason, now);
    TRY(database::update_sandbox(db, *latest, event, now));
    return latest;
  });
}

Task<Outcome> Steps::fall_back(const Sandbox& sandbox) {
  CO_TRY_LET(available, co_await find_available(sandbox));
  const std::string cause = why_missing(sandbox);
  if (!available.empty()) co_return co_await recover_from(sandbox, available, cause);
  co_return co_await database_->write([&, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    if (!latest || is_overtaken(sandbox, *latest)) return latest;
    TRY(database::want_gone(db, sandbox.id, cause + ", nor is a checkpoint of it left", now));
    return database::find_sandbox(db, sandbox.id);
  });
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

// Gives the record as it is left, and in `failure` why the node did not start it.
Task<Outcome> Steps::resume_on(const Sandbox& sandbox, NodeId node, const CheckpointId& from,
                               std::optional<Error>& failure) {
  bool is_open = true;
  bool is_placed = false;
  CO_TRY_LET(record, co_await database_->write([&, now = now_()](Connection& db) -> Outcome {
    TRY_LET(latest, database::find_sandbox(db, sandbox.id));
    TRY_LET(takes, database::takes_sandboxes(db, node));
    const bool is_wished = latest && !is_overtaken(sandbox, *latest) &&
                           latest->wanted == Wanted::running &&
                           latest->rollback_to == sandbox.rollback_to;
    is_open = takes || !is_wished;
    is_placed = takes && is_wished;
    if (!is_placed) return latest;
    ++latest->epoch;
    latest->node = node;
    TRY(database::update_sandbox(db, *latest, "", now));
    return latest;
  }));
  if (!is_open) failure = {Code::exhausted, fmt::format("node {} is draining or lost", node.str())};
  if (!is_placed) co_return record;
  const auto restored = co_await restore(*record, from);
  if (!restored) {
    failure = restored.error();
    co_return record;
  }
  co_return co_await amend(*record, [&](Sandbox& latest, WallTime now) {
    return record_resumed(latest, from, *restored, now);
  });
}

Task<Outcome> Steps::give_up_resuming(const Sandbox& sandbox, const CheckpointId& from,
                                      Error cause) {
  // A node keeps nothing of a start that it has refused.
  const bool may_have_vm = node::is_out_of_reach(cause);
  Error error = co_await offer_another(sandbox, from, std::move(cause));
  if (sandbox.rollback_to && !sandbox.lifecycle.durable && sandbox.head == from) {
    error.message = "its present is dropped, as its durability is none, and " + error.message;
  }
  CO_TRY_LET(after, co_await amend(sandbox, [&](Sandbox& latest, WallTime now) {
               if (!may_have_vm) latest.node.reset();
               return record_failed_resume(latest, error.message, now);
             }));
  if (!after || after->wanted == Wanted::gone || after->trouble != error.message) co_return after;
  co_return Failure(error);
}

// The wish stands while the upload that another node needs is under way.
Task<Result<NodeId>> Steps::await_place(const Sandbox& sandbox, const CheckpointId& from,
                                        bool& is_pinned) {
  const Deadline deadline = patient_deadline(wait_for_upload);
  for (;; co_await sleep_for(100ms)) {
    CO_TRY_LET(whereabouts, co_await placer_.whereabouts_of(from));
    auto node = co_await placer_.for_origin({from, sandbox.pause.contents},
                                            {.memory_mib = sandbox.shape.memory_mib});
    is_pinned = !node && node.error().code == Code::unavailable && !whereabouts.uploaded;
    if (!is_pinned || steady_now() > deadline) co_return node;
  }
}

Task<Outcome> Steps::resume(const Sandbox& sandbox) {
  const CheckpointId from = sandbox.rollback_to.value_or(sandbox.head.value());
  bool is_pinned = false;
  auto node = co_await await_place(sandbox, from, is_pinned);
  if (is_pinned) co_return Failure(node.error());
  if (!node && node.error().code == Code::not_found && !sandbox.rollback_to) {
    CO_TRY_LET(available, co_await find_available(sandbox));
    if (!available.empty()) {
      co_return co_await recover_from(sandbox, available, why_missing(sandbox));
    }
  }
  if (!node) co_return co_await give_up_resuming(sandbox, from, node.error());

  Sandbox latest = sandbox;
  for (Need need{.memory_mib = sandbox.shape.memory_mib};;) {
    std::optional<Error> failure;
    CO_TRY_LET(record, co_await resume_on(latest, *node, from, failure));
    if (!failure) co_return record;
    latest = record.value();
    need.tried.push_back(*node);
    const bool may_go_on = means_node_is_full(*failure) && need.tried.size() < max_nodes_tried;
    if (may_go_on) node = co_await placer_.for_origin({from, sandbox.pause.contents}, need);
    if (!may_go_on || !node) co_return co_await give_up_resuming(latest, from, *failure);
  }
}

}  // namespace airlock::control

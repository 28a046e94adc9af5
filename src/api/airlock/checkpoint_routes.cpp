#include "api/airlock/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

json::value text_or_null(const std::string& text) {
  return text.empty() ? json::value() : json::value(to_valid_utf8(text));
}

json::value id_or_null(const std::optional<CheckpointId>& id) {
  return text_or_null(id ? id->str() : "");
}

json::object checkpoint_json(const Checkpoint& checkpoint) {
  const auto& sent = checkpoint.uploaded_bytes;
  return {{"checkpointID", checkpoint.id.str()},
          {"contents", to_string(checkpoint.contents)},
          {"cause", to_string(checkpoint.cause)},
          {"takenAt", to_rfc3339(checkpoint.taken_at)},
          {"stoppedMs", static_cast<double>(checkpoint.stopped_for.count()) / 1000},
          {"addedBytes", checkpoint.added_bytes},
          {"uploadedAt", time_or_null(checkpoint.uploaded_at)},
          {"uploadedBytes", sent && checkpoint.uploaded_at ? json::value(*sent) : json::value()}};
}

std::string_view phase_of(const Sandbox& sandbox) {
  if (sandbox.is_running()) return "running";
  if (sandbox.is_paused()) return "paused";
  if (sandbox.rollback_to) return "rolling back";
  return sandbox.wanted == Wanted::paused ? "pausing" : "resuming";
}

json::object state_json(const SandboxDetail& detail, WallTime now) {
  const Sandbox& sandbox = detail.sandbox;
  const auto& uploaded = detail.uploaded_state_at;
  return {
      {"sandboxID", sandbox.id.str()},
      {"state", phase_of(sandbox)},
      {"pausedBecause", text_or_null(sandbox.is_paused() ? sandbox.pause.reason : "")},
      {"wakesOnAccess", sandbox.is_paused() && sandbox.pause.wakes},
      {"durability", durability_name(sandbox.lifecycle.durable)},
      {"node", sandbox.node ? json::value(sandbox.node->str()) : json::value()},
      {"checkpointID", id_or_null(sandbox.head)},
      {"uploadedStateAt", time_or_null(uploaded)},
      {"uploadedStateAgeSeconds", uploaded ? json::value((now - *uploaded) / 1s) : json::value()},
      {"crashes", sandbox.crashes.total},
      {"lastCrashAt", time_or_null(sandbox.crashes.last_at)},
      {"lastCrash", text_or_null(sandbox.crashes.last_reason)},
      {"trouble", text_or_null(sandbox.trouble)}};
}

}  // namespace

Task<Result<void>> get_sandbox_state(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(detail, co_await call.services.sandboxes.get(call.project(), id));
  CO_TRY_LET(progress, co_await call.services.sandboxes.progress(detail.sandbox));
  auto reply = state_json(detail, wall_now());
  reply["progress"] = text_or_null(progress.value_or(""));
  co_return co_await call.client.respond_json(200, std::move(reply));
}

Task<Result<void>> take_checkpoint(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"memory"}));
  Fields fields(body);
  const Contents contents = read_contents(fields, "memory");
  CO_TRY(fields.check());
  CO_TRY_LET(taken, co_await call.services.checkpoints.take(call.project(), id, contents));
  co_return co_await call.client.respond_json(201, checkpoint_json(taken));
}

Task<Result<void>> list_checkpoints(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(all, co_await call.services.checkpoints.list(call.project(), id));
  json::array list;
  for (const Checkpoint& each : all) list.push_back(checkpoint_json(each));
  co_return co_await call.client.respond_json(200, std::move(list));
}

Task<Result<void>> delete_checkpoint(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(checkpoint, checkpoint_id(call.captures[1]));
  CO_TRY(co_await call.services.checkpoints.remove(call.project(), id, checkpoint));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> roll_back_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"checkpointID"}));
  Fields fields(body);
  const auto name = fields.required_string("checkpointID");
  CO_TRY(fields.check());
  CO_TRY_LET(checkpoint, checkpoint_id(name));
  CO_TRY_LET(undo, co_await call.services.checkpoints.roll_back(call.project(), id, checkpoint));
  co_return co_await call.client.respond_json(200,
                                              json::object{{"undoCheckpointID", id_or_null(undo)}});
}

}  // namespace airlock::api

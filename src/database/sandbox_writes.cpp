#include <fmt/ranges.h>

#include "database/sandboxes.h"
#include "database/sealing.h"
#include "model/limits.h"

namespace airlock::database {
namespace {

// Runs an UPDATE that returns ids, and adds the event to each sandbox that it changed.
Result<void> change(Connection& db, std::string_view sql, const std::vector<Value>& arguments,
                    const std::string& event, WallTime now) {
  TRY_LET(changed, db.query(sql, arguments));
  for (const Row& row : changed) TRY(add_event(db, row.text(0), event, now));
  return ok();
}

Result<void> insert_pairs(Connection& db, std::string_view table, const SandboxId& id,
                          const std::map<std::string, std::string>& pairs) {
  const auto sql =
      fmt::format("INSERT INTO {} (sandbox_id, name, value) VALUES ($1, $2, $3)", table);
  for (const auto& [name, value] : pairs) TRY(db.execute(sql, {id.str(), name, value}));
  return ok();
}

}  // namespace

Result<void> add_event(Connection& db, const std::string& id, const std::string& message,
                       WallTime now) {
  TRY(db.execute(
      "INSERT INTO sandbox_events (sandbox_id, number, happened_at, message) VALUES ($1, "
      "(SELECT COALESCE(MAX(number), 0) + 1 FROM sandbox_events WHERE sandbox_id = $1), $2, $3)",
      {id, unix_ms(now), message}));
  return db.execute(
      "DELETE FROM sandbox_events WHERE sandbox_id = $1 AND number <= "
      "(SELECT MAX(number) FROM sandbox_events WHERE sandbox_id = $1) - $2",
      {id, int64_t{max_events_per_sandbox}});
}

Result<void> insert_sandbox(Connection& db, const Sandbox& sandbox, const Metadata& metadata,
                            const Environment& environment,
                            const std::optional<Idempotency>& idempotency) {
  TRY(check_open(db, sandbox.project));
  Environment sealed_environment;
  for (const auto& [name, value] : environment) {
    TRY_LET(text, sealed(db, sandbox.project, value, "variable " + name));
    sealed_environment[name] = std::move(text);
  }
  const Previews& previews = sandbox.previews;
  TRY(db.execute(
      "INSERT INTO sandboxes (id, project_id, template_id, vcpus, memory_mib, disk_mib, "
      "access_token, started_at, deadline, epoch, idempotency_key, request_digest, born_from, "
      "previews_public, previews_loopback, previews_host, previews_https_ports, template_name, "
      "is_builder, companion_of, wanted, state) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, "
      "$19, $20, 'running', 'starting')",
      {sandbox.id.str(),
       sandbox.project.str(),
       sandbox.template_id.str(),
       int64_t{sandbox.shape.vcpus},
       int64_t{sandbox.shape.memory_mib},
       int64_t{sandbox.shape.disk_mib},
       sandbox.access_token,
       unix_ms(sandbox.started_at),
       value_of(sandbox.deadline),
       static_cast<int64_t>(sandbox.epoch),
       idempotency ? Value(idempotency->key) : Value(),
       idempotency ? Value(idempotency->request_digest) : Value(),
       value_of(sandbox.born_from),
       int64_t{previews.is_public},
       int64_t{previews.loopback},
       previews.host_mask,
       fmt::format("{}", fmt::join(previews.https_ports, ",")),
       sandbox.template_name,
       int64_t{sandbox.is_builder},
       value_of(sandbox.companion_of)}));
  TRY(update_sandbox(db, sandbox, "", sandbox.started_at));
  TRY(insert_pairs(db, "sandbox_metadata", sandbox.id, metadata));
  TRY(insert_pairs(db, "sandbox_environment", sandbox.id, sealed_environment));
  return add_event(db, sandbox.id.str(), "created from the template " + sandbox.template_id.str(),
                   sandbox.started_at);
}

Result<void> update_sandbox(Connection& db, const Sandbox& sandbox, const std::string& event,
                            WallTime now) {
  const auto& [on_timeout, auto_resume, retention, durable] = sandbox.lifecycle;
  const Pause& pause = sandbox.pause;
  const Crashes& crashes = sandbox.crashes;
  TRY(db.execute(
      "UPDATE sandboxes SET wanted = $2, state = $3, epoch = $4, deadline = $5, "
      "pause_on_timeout = $6, auto_resume = $7, paused_retention_s = $8, durable = $9, "
      "pause_contents = $10, pause_needs_health = $11, pause_wakes = $12, pause_reason = $13, "
      "expires_at = $14, head = $15, rollback_to = $16, stopped_at = $17, crashes = $18, "
      "crashes_in_a_row = $19, crashed_at = $20, crash_reason = $21, trouble = $22, "
      "pause_deadline_counts = $23, node_id = $24 WHERE id = $1",
      {sandbox.id.str(),
       wanted_names.at(static_cast<size_t>(sandbox.wanted)),
       sandbox_state_names.at(static_cast<size_t>(sandbox.state)),
       static_cast<int64_t>(sandbox.epoch),
       value_of(sandbox.deadline),
       on_timeout ? Value(std::string(to_string(*on_timeout))) : Value(),
       int64_t{auto_resume},
       retention ? Value(retention->count()) : Value(),
       int64_t{durable},
       std::string(to_string(pause.contents)),
       int64_t{pause.needs_healthy_guest},
       int64_t{pause.wakes},
       pause.reason,
       value_of(sandbox.expires_at),
       value_of(sandbox.head),
       value_of(sandbox.rollback_to),
       unix_ms(sandbox.stopped_at),
       int64_t{crashes.total},
       int64_t{crashes.in_a_row},
       value_of(crashes.last_at),
       crashes.last_reason,
       sandbox.trouble,
       int64_t{pause.deadline_counts},
       value_of(sandbox.node)}));
  if (sandbox.state == SandboxState::paused) {
    TRY_LET(companion, find_companion(db, sandbox.id));
    if (companion) TRY(want_gone(db, companion->id, "its sandbox was paused", now));
  }
  return event.empty() ? ok() : add_event(db, sandbox.id.str(), event, now);
}

Result<void> record_running(Connection& db, const SandboxId& id, WallTime now) {
  return change(db,
                "UPDATE sandboxes SET state = 'running', deadline = deadline - started_at + $2, "
                "started_at = $2 "
                "WHERE id = $1 AND wanted = 'running' AND state = 'starting' RETURNING id",
                {id.str(), unix_ms(now)}, "running", now);
}

Result<void> postpone_deadlines(Connection& db, WallTime earliest, WallTime now) {
  TRY(db.execute("UPDATE sandboxes SET expires_at = $1 WHERE expires_at < $1",
                 {unix_ms(earliest)}));
  return change(db,
                "UPDATE sandboxes SET deadline = $1 "
                "WHERE wanted = 'running' AND state = 'running' AND deadline < $1 RETURNING id",
                {unix_ms(earliest)},
                fmt::format("deadline put off to {}: the server was away, or its clock jumped",
                            to_rfc3339(earliest)),
                now);
}

Result<void> want_gone(Connection& db, const SandboxId& id, const std::string& reason,
                       WallTime now) {
  return change(db,
                "UPDATE sandboxes SET wanted = 'gone', end_reason = $2, expires_at = NULL, "
                "idempotency_key = "
                "CASE WHEN state = 'starting' THEN NULL ELSE idempotency_key END "
                "WHERE (id = $1 OR companion_of = $1) AND wanted <> 'gone' RETURNING id",
                {id.str(), reason}, "ending: " + reason, now);
}

Result<void> record_ended(Connection& db, const SandboxId& id, WallTime now) {
  TRY_LET(changed, db.query("UPDATE sandboxes SET state = 'ended', ended_at = $2, head = NULL, "
                            "rollback_to = NULL, born_from = NULL, setup = '', node_id = NULL "
                            "WHERE id = $1 AND wanted = 'gone' AND state <> 'ended' RETURNING id",
                            {id.str(), unix_ms(now)}));
  if (changed.empty()) return ok();
  TRY(db.execute("DELETE FROM sandbox_environment WHERE sandbox_id = $1", {id.str()}));
  TRY(db.execute("DELETE FROM sandbox_networks WHERE sandbox_id = $1", {id.str()}));
  TRY(db.execute("DELETE FROM sandbox_secrets WHERE sandbox_id = $1", {id.str()}));
  TRY(db.execute("DELETE FROM secrets WHERE scope = 'sandbox' AND owner = $1", {id.str()}));
  TRY(db.execute("DELETE FROM secret_rates WHERE counted = $1", {id.str()}));
  TRY(db.execute("UPDATE checkpoints SET in_history = 0 WHERE sandbox_id = $1", {id.str()}));
  return add_event(db, id.str(), "ended", now);
}

Result<void> erase_sandbox(Connection& db, const SandboxId& id) {
  return db.execute("DELETE FROM sandboxes WHERE id = $1", {id.str()});
}

Result<size_t> erase_ended_before(Connection& db, WallTime time, size_t limit) {
  TRY_LET(erased, db.query("DELETE FROM sandboxes WHERE id IN "
                           "(SELECT id FROM sandboxes WHERE ended_at < $1 LIMIT $2) RETURNING id",
                           {unix_ms(time), static_cast<int64_t>(limit)}));
  return erased.size();
}

}  // namespace airlock::database

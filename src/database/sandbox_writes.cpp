#include "database/sandboxes.h"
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
  TRY_LET(newest, db.query("SELECT MAX(number) FROM sandbox_events WHERE sandbox_id = $1", {id}));
  const int64_t number = newest[0].integer(0) + 1;
  TRY(
      db.execute("INSERT INTO sandbox_events (sandbox_id, number, happened_at, message) "
                 "VALUES ($1, $2, $3, $4)",
                 {id, number, unix_ms(now), message}));
  return db.execute("DELETE FROM sandbox_events WHERE sandbox_id = $1 AND number <= $2",
                    {id, number - int64_t{max_events_per_sandbox}});
}

Result<void> insert_sandbox(Connection& db, const Sandbox& sandbox, const Metadata& metadata,
                            const Environment& environment,
                            const std::optional<Idempotency>& idempotency) {
  TRY(db.execute(
      "INSERT INTO sandboxes (id, project_id, template_id, vcpus, memory_mib, disk_mib, "
      "access_token, started_at, deadline, epoch, idempotency_key, request_digest, wanted, state) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, 'running', 'starting')",
      {sandbox.id.str(), sandbox.project.str(), sandbox.template_id.str(),
       int64_t{sandbox.shape.vcpus}, int64_t{sandbox.shape.memory_mib},
       int64_t{sandbox.shape.disk_mib}, sandbox.access_token, unix_ms(sandbox.started_at),
       sandbox.deadline ? Value(unix_ms(*sandbox.deadline)) : Value(),
       static_cast<int64_t>(sandbox.epoch), idempotency ? Value(idempotency->key) : Value(),
       idempotency ? Value(idempotency->request_digest) : Value()}));
  TRY(insert_pairs(db, "sandbox_metadata", sandbox.id, metadata));
  TRY(insert_pairs(db, "sandbox_environment", sandbox.id, environment));
  return add_event(db, sandbox.id.str(), "created from the template " + sandbox.template_id.str(),
                   sandbox.started_at);
}

Result<void> record_running(Connection& db, const SandboxId& id, WallTime now) {
  return change(db,
                "UPDATE sandboxes SET state = 'running', deadline = deadline - started_at + $2, "
                "started_at = $2 "
                "WHERE id = $1 AND wanted = 'running' AND state = 'starting' RETURNING id",
                {id.str(), unix_ms(now)}, "running", now);
}

Result<void> set_deadline(Connection& db, const SandboxId& id, WallTime deadline, WallTime now) {
  return change(db,
                "UPDATE sandboxes SET deadline = $2 WHERE id = $1 AND wanted = 'running' "
                "AND (deadline IS NULL OR deadline <> $2) RETURNING id",
                {id.str(), unix_ms(deadline)}, "deadline set to " + to_rfc3339(deadline), now);
}

Result<void> postpone_deadlines(Connection& db, WallTime earliest, WallTime now) {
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
                "UPDATE sandboxes SET wanted = 'gone', end_reason = $2, idempotency_key = "
                "CASE WHEN state = 'starting' THEN NULL ELSE idempotency_key END "
                "WHERE id = $1 AND wanted = 'running' RETURNING id",
                {id.str(), reason}, "ending: " + reason, now);
}

Result<void> record_ended(Connection& db, const SandboxId& id, WallTime now) {
  TRY_LET(changed, db.query("UPDATE sandboxes SET state = 'ended', ended_at = $2 "
                            "WHERE id = $1 AND wanted = 'gone' AND state <> 'ended' RETURNING id",
                            {id.str(), unix_ms(now)}));
  if (changed.empty()) return ok();
  TRY(db.execute("DELETE FROM sandbox_environment WHERE sandbox_id = $1", {id.str()}));
  TRY(db.execute("DELETE FROM sandbox_networks WHERE sandbox_id = $1", {id.str()}));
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

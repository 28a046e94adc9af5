#include "database/checkpoints.h"

#include <algorithm>
#include <array>
#include <map>

#include "database/batches.h"

namespace airlock::database {
namespace {

// In the order of their enum.
constexpr std::array state_names = {"taking", "ready", "deleting"};

constexpr auto unused =
    "checkpoints c WHERE state = 'ready' AND in_history = 0 "
    "AND NOT EXISTS (SELECT 1 FROM snapshots WHERE checkpoint_id = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM build_cache WHERE checkpoint_id = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM build_sizes WHERE checkpoint_id = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM builds WHERE disk = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE head = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE born_from = c.id) "
    "AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE rollback_to = c.id)";

std::string select_where(std::string_view condition) {
  return fmt::format(
      "SELECT id, project_id, sandbox_id, contents, cause, state, taken_at, added_bytes, "
      "guest_answered, durable, uploaded_at, stopped_us FROM checkpoints WHERE {} "
      "ORDER BY number DESC",
      condition);
}

Result<Checkpoint> parse_checkpoint(const Row& row) {
  TRY_LET(id, CheckpointId::parse(row.text(0)));
  TRY_LET(project, ProjectId::parse(row.text(1)));
  TRY_LET(sandbox, SandboxId::parse(row.text(2)));
  const auto contents = parse_contents(row.text(3));
  const auto cause = parse_cause(row.text(4));
  if (!contents || !cause) return fail(Code::internal, "checkpoint {} is of no kind", id.str());
  TRY_LET(state, row.choice<CheckpointState>(5, state_names));
  return Checkpoint{.id = id,
                    .project = project,
                    .sandbox = sandbox,
                    .contents = *contents,
                    .cause = *cause,
                    .state = state,
                    .taken_at = row.time(6),
                    .added_bytes = static_cast<uint64_t>(row.integer(7)),
                    .guest_answered = row.integer(8) != 0,
                    .durable = row.integer(9) != 0,
                    .uploaded_at = row.optional_time(10),
                    .stopped_for = std::chrono::microseconds(row.integer(11))};
}

}  // namespace

Result<std::optional<Checkpoint>> find_checkpoint(Connection& db, const CheckpointId& id) {
  return parse_first(db.query(select_where("id = $1"), {id.str()}), parse_checkpoint);
}

Result<std::vector<Checkpoint>> list_history(Connection& db, const SandboxId& id) {
  return parse_all(db.query(select_where("sandbox_id = $1 AND in_history = 1"), {id.str()}),
                   parse_checkpoint);
}

Result<std::vector<Checkpoint>> list_restorable(Connection& db, const Sandbox& sandbox) {
  TRY_LET(all, list_history(db, sandbox.id));
  if (!sandbox.born_from) return std::move(all);
  TRY_LET(first, find_checkpoint(db, *sandbox.born_from));
  if (first) all.push_back(*first);
  return std::move(all);
}

Result<std::vector<std::vector<Checkpoint>>> list_restorable(
    Connection& db, const std::vector<Sandbox>& sandboxes) {
  std::vector<std::string> ids;
  std::vector<std::string> origin_ids;
  for (const Sandbox& sandbox : sandboxes) {
    ids.push_back(sandbox.id.str());
    if (sandbox.born_from) origin_ids.push_back(sandbox.born_from->str());
  }
  const auto read = [&](std::string_view condition, const std::vector<std::string>& keys) {
    return parse_all(query_each(db, select_where(condition), keys), parse_checkpoint);
  };
  TRY_LET(own, read("sandbox_id IN (...) AND in_history = 1", ids));
  TRY_LET(origins, read("id IN (...)", origin_ids));
  std::map<SandboxId, std::vector<Checkpoint>> histories;
  for (const Checkpoint& each : own) histories[each.sandbox].push_back(each);

  std::vector<std::vector<Checkpoint>> all;
  for (const Sandbox& sandbox : sandboxes) {
    all.push_back(std::move(histories[sandbox.id]));
    if (!sandbox.born_from) continue;
    const auto origin = std::ranges::find(origins, *sandbox.born_from, &Checkpoint::id);
    if (origin != origins.end()) all.back().push_back(*origin);
  }
  return all;
}

Result<std::vector<Checkpoint>> list_checkpoints_of(Connection& db, const ProjectId& project) {
  return parse_all(db.query(select_where("project_id = $1"), {project.str()}), parse_checkpoint);
}

Result<std::vector<CheckpointId>> list_unclaimed_drafts(Connection& db) {
  return parse_all(db.query("SELECT id FROM checkpoints WHERE state = 'taking' AND NOT EXISTS "
                            "(SELECT 1 FROM claims WHERE subject = 'checkpoint ' || id)",
                            {}),
                   parse_id<CheckpointId>);
}

Result<std::vector<CheckpointId>> list_unused_checkpoints(Connection& db) {
  return parse_all(db.query(fmt::format("SELECT id FROM {}", unused), {}), parse_id<CheckpointId>);
}

// As a difference, since PostgreSQL may read all sandboxes for an EXISTS that is beneath an OR.
Result<int64_t> read_bytes_in_use(Connection& db, const ProjectId& project) {
  TRY_LET(rows, db.query(fmt::format("SELECT SUM(added_bytes), "
                                     "(SELECT SUM(added_bytes) FROM {} AND project_id = $1) "
                                     "FROM checkpoints WHERE project_id = $1 AND state = 'ready'",
                                     unused),
                         {project.str()}));
  return rows[0].integer(0) - rows[0].integer(1);
}

Result<std::vector<RuntimeId>> list_runtimes_in_use(Connection& db) {
  return parse_all(
      db.query("SELECT DISTINCT runtime FROM checkpoints WHERE runtime IS NOT NULL", {}),
      parse_id<RuntimeId>);
}

Result<void> insert_checkpoint(Connection& db, const Checkpoint& checkpoint) {
  return db.execute(
      "INSERT INTO checkpoints (id, project_id, sandbox_id, contents, cause, taken_at, durable, "
      "state) VALUES ($1, $2, $3, $4, $5, $6, $7, 'taking')",
      {checkpoint.id.str(), checkpoint.project.str(), checkpoint.sandbox.str(),
       std::string(to_string(checkpoint.contents)), std::string(to_string(checkpoint.cause)),
       unix_ms(checkpoint.taken_at), int64_t{checkpoint.durable}});
}

Result<void> record_taken(Connection& db, const Checkpoint& checkpoint,
                          const std::optional<RuntimeId>& runtime, const std::string& machine) {
  TRY_LET(
      changed,
      db.query("UPDATE checkpoints SET state = 'ready', in_history = 1, added_bytes = $3, "
               "guest_answered = $4, stopped_us = $5, runtime = $6, machine = $7, "
               "number = (SELECT MAX(number) + 1 FROM checkpoints WHERE sandbox_id = $2) "
               "WHERE id = $1 AND state = 'taking' RETURNING id",
               {checkpoint.id.str(), checkpoint.sandbox.str(),
                static_cast<int64_t>(checkpoint.added_bytes), int64_t{checkpoint.guest_answered},
                checkpoint.stopped_for.count(), value_of(runtime), machine}));
  if (!changed.empty()) return ok();
  return fail(Code::internal, "checkpoint {} was given up meanwhile", checkpoint.id.str());
}

Result<void> make_durable(Connection& db, const CheckpointId& id) {
  return db.execute("UPDATE checkpoints SET durable = 1 WHERE id = $1", {id.str()});
}

Result<void> drop_from_history(Connection& db, const CheckpointId& id) {
  return db.execute("UPDATE checkpoints SET in_history = 0 WHERE id = $1", {id.str()});
}

Result<void> mark_deleting(Connection& db, const CheckpointId& id) {
  return db.execute("UPDATE checkpoints SET state = 'deleting', in_history = 0 WHERE id = $1",
                    {id.str()});
}

Result<void> erase_removed_checkpoints(Connection& db) {
  return db.execute(
      "DELETE FROM checkpoints WHERE state = 'deleting' AND NOT EXISTS "
      "(SELECT 1 FROM copies WHERE checkpoint_id = id)",
      {});
}

}  // namespace airlock::database

#include "database/keys.h"

#include "database/networks.h"

namespace airlock::database {
namespace {

Result<WrappedKey> parse_key(const Row& row) {
  return WrappedKey{row.text(0), row.text(1), row.integer(2) != 0};
}

}  // namespace

std::string scope_of(const KeyHolder& holder) {
  return holder ? "project " + holder->str() : "installation";
}

Result<std::optional<WrappedKey>> find_wrapped_key(Connection& db, const KeyHolder& holder) {
  return parse_first(
      db.query("SELECT wrapped, wrapped_by, disabled FROM archive_keys WHERE scope = $1",
               {scope_of(holder)}),
      parse_key);
}

Result<bool> has_wrapped_keys(Connection& db) {
  TRY_LET(rows, db.query("SELECT 1 FROM archive_keys LIMIT 1", {}));
  return !rows.empty();
}

Result<void> write_wrapped_key(Connection& db, const KeyHolder& holder, const WrappedKey& key) {
  if (holder) {
    TRY_LET(rows, db.query("SELECT 1 FROM projects WHERE id = $1", {holder->str()}));
    if (rows.empty()) return fail(Code::not_found, "the project has been deleted");
  }
  return db.execute(
      "INSERT INTO archive_keys (scope, wrapped, wrapped_by) VALUES ($1, $2, $3) "
      "ON CONFLICT (scope) DO UPDATE SET wrapped = $2, wrapped_by = $3",
      {scope_of(holder), key.wrapped, key.wrapped_by});
}

Result<void> set_key_disabled(Connection& db, const ProjectId& project, bool disabled) {
  return db.execute("UPDATE archive_keys SET disabled = $2 WHERE scope = $1",
                    {scope_of(project), int64_t{disabled}});
}

Result<std::vector<ProjectId>> list_revoked_projects(Connection& db) {
  return parse_all(db.query("SELECT id FROM projects WHERE key_revoked_at IS NOT NULL", {}),
                   parse_id<ProjectId>);
}

Result<void> record_revoked(Connection& db, const ProjectId& project, WallTime now) {
  TRY(raise_revision(db, project));
  return db.execute(
      "UPDATE projects SET key_revoked_at = COALESCE(key_revoked_at, $2) WHERE id = $1",
      {project.str(), unix_ms(now)});
}

Result<void> record_enabled(Connection& db, const ProjectId& project, WallTime now) {
  TRY_LET(rows, db.query("SELECT key_revoked_at FROM projects WHERE id = $1", {project.str()}));
  if (rows.empty() || rows[0].is_null(0)) return ok();
  const int64_t lasted = std::max<int64_t>(unix_ms(now) - rows[0].integer(0), 0);
  TRY(
      db.execute("UPDATE sandboxes SET expires_at = expires_at + $2, deadline = deadline + "
                 "CASE WHEN state = 'running' OR pause_deadline_counts = 1 THEN $2 ELSE 0 END "
                 "WHERE project_id = $1 AND wanted <> 'gone'",
                 {project.str(), lasted}));
  TRY(raise_revision(db, project));
  return db.execute("UPDATE projects SET key_revoked_at = NULL WHERE id = $1", {project.str()});
}

}  // namespace airlock::database

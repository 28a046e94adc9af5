#include "database/accounts.h"

#include "database/keys.h"

namespace airlock::database {
namespace {

std::string select_projects(std::string_view rest) {
  return fmt::format(
      "SELECT p.id, p.name, o.name, p.created_at, p.durable "
      "FROM projects p JOIN organizations o ON o.id = p.organization_id {}",
      rest);
}

Result<Project> parse_project(const Row& row) {
  TRY_LET(id, ProjectId::parse(row.text(0)));
  return Project{.id = id,
                 .name = row.text(1),
                 .organization = row.text(2),
                 .created_at = row.time(3),
                 .durable = row.is_null(4) ? std::nullopt : std::optional(row.integer(4) != 0)};
}

std::string select_keys(std::string_view condition) {
  return fmt::format(
      "SELECT k.id, p.name, k.name, k.hint, k.created_at "
      "FROM api_keys k JOIN projects p ON p.id = k.project_id {} ORDER BY k.created_at, k.id",
      condition);
}

Result<ApiKey> parse_key(const Row& row) {
  TRY_LET(id, ApiKeyId::parse(row.text(0)));
  return ApiKey{.id = id,
                .project = row.text(1),
                .name = row.text(2),
                .hint = row.text(3),
                .created_at = row.time(4)};
}

Result<Caller> parse_caller(const Row& row) {
  if (row.is_null(0)) return Caller{.name = "administrator"};
  TRY_LET(project, ProjectId::parse(row.text(0)));
  return Caller{project, "key " + row.text(1)};
}

}  // namespace

Result<void> insert_project(Connection& db, const Project& project) {
  // A name that is another project's id is taken too, so that either always means one project.
  TRY_LET(taken, find_project(db, project.name));
  if (taken) return fail(Code::already_exists, "project \"{}\" exists already", project.name);
  TRY(db.execute(
      "INSERT INTO organizations (id, name, created_at) VALUES ($1, $2, $3) "
      "ON CONFLICT (name) DO NOTHING",
      {OrganizationId::generate().str(), project.organization, unix_ms(project.created_at)}));
  return db.execute(
      "INSERT INTO projects (id, organization_id, name, created_at) "
      "VALUES ($1, (SELECT id FROM organizations WHERE name = $2), $3, $4)",
      {project.id.str(), project.organization, project.name, unix_ms(project.created_at)});
}

Result<std::optional<Project>> find_project(Connection& db, const std::string& id_or_name) {
  return parse_first(db.query(select_projects("WHERE p.id = $1 OR p.name = $1"), {id_or_name}),
                     parse_project);
}

Result<std::vector<Project>> list_projects(Connection& db) {
  return parse_all(db.query(select_projects("ORDER BY p.name"), {}), parse_project);
}

Result<void> set_durability(Connection& db, const ProjectId& project, std::optional<bool> durable) {
  return db.execute("UPDATE projects SET durable = $2 WHERE id = $1",
                    {project.str(), durable ? Value(int64_t{*durable}) : Value()});
}

Result<void> delete_project(Connection& db, const Project& project) {
  TRY_LET(rows,
          db.query("SELECT COUNT(*) FROM sandboxes WHERE project_id = $1 AND ended_at IS NULL",
                   {project.id.str()}));
  if (const int64_t count = rows[0].integer(0); count > 0) {
    return fail(Code::conflict, "project \"{}\" still has sandboxes ({}): remove them first",
                project.name, count);
  }
  TRY(db.execute("DELETE FROM archive_keys WHERE scope = $1", {scope_of(project.id)}));
  TRY(db.execute("DELETE FROM secret_rates WHERE counted = $1", {project.id.str()}));
  return db.execute("DELETE FROM projects WHERE id = $1", {project.id.str()});
}

Result<void> insert_api_key(Connection& db, const ProjectId& project, const ApiKey& key,
                            std::string_view secret) {
  return db.execute(
      "INSERT INTO api_keys (id, project_id, name, hash, hint, created_at) "
      "VALUES ($1, $2, $3, $4, $5, $6)",
      {key.id.str(), project.str(), key.name, hash_of_key(secret), key.hint,
       unix_ms(key.created_at)});
}

Result<std::vector<ApiKey>> list_api_keys(Connection& db, const std::optional<ProjectId>& project) {
  return parse_all(project ? db.query(select_keys("WHERE k.project_id = $1"), {project->str()})
                           : db.query(select_keys(""), {}),
                   parse_key);
}

Result<void> delete_api_key(Connection& db, const ApiKeyId& id) {
  TRY_LET(deleted, db.query("DELETE FROM api_keys WHERE id = $1 RETURNING id", {id.str()}));
  if (deleted.empty()) return fail(Code::not_found, "API key {} was not found", id.str());
  return ok();
}

Result<void> replace_admin_key(Connection& db, std::string_view secret, WallTime now) {
  TRY(db.execute("DELETE FROM admin_keys", {}));
  return db.execute("INSERT INTO admin_keys (hash, created_at) VALUES ($1, $2)",
                    {hash_of_key(secret), unix_ms(now)});
}

Result<std::optional<Caller>> find_caller(Connection& db, std::string_view secret) {
  return parse_first(db.query("SELECT project_id, id FROM api_keys WHERE hash = $1 "
                              "UNION ALL SELECT NULL, NULL FROM admin_keys WHERE hash = $1",
                              {hash_of_key(secret)}),
                     parse_caller);
}

}  // namespace airlock::database

#include "database/networks.h"

#include "database/sealing.h"
#include "database/secrets.h"
#include "model/egress/policy_json.h"

namespace airlock::database {
namespace {

constexpr std::string_view policy_context = "network policy";

constexpr std::string_view revision_sql = "COALESCE(n.revision, 0) + p.ceiling_revision";
constexpr std::string_view rights_tables =
    "sandboxes s JOIN projects p ON p.id = s.project_id LEFT JOIN sandbox_networks n "
    "ON n.sandbox_id = COALESCE(s.companion_of, s.id)";

uint64_t whole_revision(const Row& row, size_t column) {
  return 2 * static_cast<uint64_t>(row.integer(column)) + 1;
}

Result<std::optional<egress::Policy>> policy_in(Connection& db, const Row& row, size_t column) {
  if (row.is_null(column)) return std::nullopt;
  TRY_LET(text, unsealed(db, row.text(column), policy_context));
  TRY_LET(policy, parse_json_object(text).and_then(egress::parse_policy));
  return std::move(policy);
}

Result<AuditEntry> parse_entry(const Row& row) {
  TRY_LET(sandbox, SandboxId::parse(row.text(1)));
  return AuditEntry{row.integer(0),
                    sandbox,
                    {.at = row.time(2),
                     .allowed = row.integer(3) != 0,
                     .protocol = row.text(4),
                     .host = row.text(5),
                     .port = static_cast<uint16_t>(row.integer(6)),
                     .method = row.text(7),
                     .path = row.text(8),
                     .reason = row.text(9),
                     .count = static_cast<uint64_t>(row.integer(10))}};
}

}  // namespace

Result<egress::Rights> read_rights(Connection& db, const SandboxId& id) {
  TRY_LET(rows, db.query(fmt::format("SELECT n.policy, p.network_ceiling, {}, p.key_revoked_at, "
                                     "s.companion_of FROM {} WHERE s.id = $1",
                                     revision_sql, rights_tables),
                         {id.str()}));
  if (rows.empty()) return egress::Rights();
  const Row& row = rows[0];
  const uint64_t revision = whole_revision(row, 2);
  if (!row.is_null(3)) return egress::Rights{.revision = revision};

  TRY_LET(policy, policy_in(db, row, 0));
  TRY_LET(ceiling, policy_in(db, row, 1));
  egress::Rights rights{std::move(policy).value_or(egress::Policy()), std::move(ceiling), revision};
  // Any page in a browser could make use of them.
  if (!row.is_null(4)) rights.policy.header_rules.clear();
  TRY_LET(grants, read_grants(db, id, rights.policy));
  add_grants(rights, grants);
  return rights;
}

Result<egress::Rights> read_stand_in_rights(Connection& db, const SandboxId& id) {
  TRY_LET(rows,
          db.query(fmt::format("SELECT {} FROM {} WHERE s.id = $1", revision_sql, rights_tables),
                   {id.str()}));
  return egress::Rights{.revision = rows.empty() ? 0 : whole_revision(rows[0], 0) - 1};
}

Result<std::map<SandboxId, uint64_t>> list_rights_revisions(Connection& db, const NodeId& node) {
  TRY_LET(rows, db.query(fmt::format("SELECT s.id, {} FROM {} WHERE s.node_id = $1", revision_sql,
                                     rights_tables),
                         {node.str()}));
  std::map<SandboxId, uint64_t> revisions;
  for (const Row& row : rows) {
    TRY_LET(id, SandboxId::parse(row.text(0)));
    revisions.emplace(id, whole_revision(row, 1));
  }
  return revisions;
}

Result<egress::Policy> read_policy(Connection& db, const SandboxId& id) {
  TRY_LET(rows, db.query("SELECT policy FROM sandbox_networks WHERE sandbox_id = $1", {id.str()}));
  if (rows.empty()) return egress::Policy();
  TRY_LET(policy, policy_in(db, rows[0], 0));
  return std::move(policy).value_or(egress::Policy());
}

Result<std::optional<egress::Policy>> read_ceiling(Connection& db, const ProjectId& project) {
  TRY_LET(rows, db.query("SELECT network_ceiling FROM projects WHERE id = $1", {project.str()}));
  if (rows.empty()) return std::nullopt;
  return policy_in(db, rows[0], 0);
}

Result<void> write_policy(Connection& db, const SandboxId& id, const egress::Policy& policy) {
  Result<std::string> text = json::serialize(to_json(policy));
  // Any other holds no secret, and can be enforced while the key is out of reach.
  if (!policy.header_rules.empty() || policy.proxy) {
    TRY_LET(project, project_of(db, id));
    text = sealed(db, project, *text, policy_context);
  }
  TRY(text);
  return db.execute(
      "INSERT INTO sandbox_networks (sandbox_id, policy, revision) VALUES ($1, $2, 1) "
      "ON CONFLICT (sandbox_id) DO UPDATE SET policy = $2, revision = sandbox_networks.revision + "
      "1",
      {id.str(), *text});
}

Result<void> raise_revision(Connection& db, const ProjectId& project) {
  return db.execute("UPDATE projects SET ceiling_revision = ceiling_revision + 1 WHERE id = $1",
                    {project.str()});
}

Result<void> raise_revision(Connection& db, const SandboxId& id) {
  return db.execute(
      "INSERT INTO sandbox_networks (sandbox_id, policy, revision) VALUES ($1, $2, 1) "
      "ON CONFLICT (sandbox_id) DO UPDATE SET revision = sandbox_networks.revision + 1",
      {id.str(), json::serialize(to_json(egress::Policy()))});
}

Result<void> write_ceiling(Connection& db, const ProjectId& project,
                           const std::optional<egress::Policy>& ceiling) {
  return db.execute(
      "UPDATE projects SET network_ceiling = $2, ceiling_revision = ceiling_revision + 1 "
      "WHERE id = $1",
      {project.str(), ceiling ? Value(json::serialize(to_json(*ceiling))) : Value()});
}

Result<void> add_decisions(Connection& db, const SandboxId& id,
                           const std::vector<egress::Decision>& decisions) {
  TRY_LET(owner, db.query("SELECT project_id, id FROM sandboxes WHERE id = "
                          "(SELECT COALESCE(companion_of, id) FROM sandboxes WHERE id = $1)",
                          {id.str()}));
  if (owner.empty()) return ok();
  const std::string project = owner[0].text(0);
  const std::string sandbox = owner[0].text(1);
  TRY_LET(newest, db.query("SELECT MAX(number) FROM egress_log WHERE project_id = $1", {project}));
  int64_t number = newest[0].integer(0);
  for (const auto& line : decisions) {
    TRY(db.execute(
        "INSERT INTO egress_log (project_id, number, sandbox_id, decided_at, allowed, protocol, "
        "host, port, method, path, reason, repeats) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        {project, ++number, sandbox, unix_ms(line.at), int64_t{line.allowed}, line.protocol,
         line.host, int64_t{line.port}, line.method, line.path, line.reason,
         static_cast<int64_t>(line.count)}));
  }
  return db.execute(
      "DELETE FROM egress_log WHERE sandbox_id = $1 AND number <= (SELECT number FROM egress_log "
      "WHERE sandbox_id = $1 ORDER BY number DESC LIMIT 1 OFFSET $2)",
      {sandbox, int64_t{max_decisions_per_sandbox}});
}

Result<std::vector<AuditEntry>> read_audit(Connection& db, const ProjectId& project,
                                           const AuditQuery& query) {
  const auto sql = fmt::format(
      "SELECT number, sandbox_id, decided_at, allowed, protocol, host, port, method, path, reason, "
      "repeats FROM egress_log WHERE {} = $1 AND number < $2 {} ORDER BY number DESC LIMIT $3",
      query.sandbox ? "sandbox_id" : "project_id", query.only_refusals ? "AND allowed = 0" : "");
  return parse_all(db.query(sql, {query.sandbox ? query.sandbox->str() : project.str(),
                                  query.before, static_cast<int64_t>(query.limit)}),
                   parse_entry);
}

}  // namespace airlock::database

#include "database/batches.h"
#include "database/sandboxes.h"
#include "database/sealing.h"

namespace airlock::database {
namespace {

constexpr size_t request_digest_column = 13;

std::string select_where(std::string_view condition) {
  return fmt::format(
      "SELECT id, project_id, template_id, vcpus, memory_mib, disk_mib, access_token, started_at, "
      "deadline, wanted, state, epoch, end_reason, request_digest, "
      "pause_on_timeout, auto_resume, paused_retention_s, durable, "
      "pause_contents, pause_needs_health, pause_wakes, pause_reason, pause_deadline_counts, "
      "expires_at, head, rollback_to, born_from, stopped_at, "
      "crashes, crashes_in_a_row, crashed_at, crash_reason, trouble, "
      "previews_public, previews_loopback, previews_host, previews_https_ports, "
      "template_name, is_builder, companion_of, node_id "
      "FROM sandboxes WHERE {}",
      condition);
}

Lifecycle lifecycle_in(const Row& row, size_t first) {
  Lifecycle lifecycle{.pause_on_timeout = parse_contents(row.text(first)),
                      .auto_resume = row.integer(first + 1) != 0,
                      .durable = row.integer(first + 3) != 0};
  if (!row.is_null(first + 2)) lifecycle.paused_retention.emplace(row.integer(first + 2));
  return lifecycle;
}

Pause pause_in(const Row& row, size_t first) {
  return {parse_contents(row.text(first)).value_or(Contents::full), row.integer(first + 1) != 0,
          row.integer(first + 2) != 0, row.text(first + 3), row.integer(first + 4) != 0};
}

Crashes crashes_in(const Row& row, size_t first) {
  return {static_cast<uint32_t>(row.integer(first)), static_cast<uint32_t>(row.integer(first + 1)),
          row.optional_time(first + 2), row.text(first + 3)};
}

Previews previews_in(const Row& row, size_t first) {
  Previews previews{row.integer(first) != 0, row.integer(first + 1) != 0, row.text(first + 2)};
  const std::string ports = row.text(first + 3);
  for (const auto word : split(ports, ',')) {
    if (const auto port = parse_integer<uint16_t>(word)) previews.https_ports.push_back(*port);
  }
  return previews;
}

Result<Sandbox> parse_sandbox(const Row& row) {
  TRY_LET(id, SandboxId::parse(row.text(0)));
  TRY_LET(project, ProjectId::parse(row.text(1)));
  TRY_LET(template_id, TemplateId::parse(row.text(2)));
  TRY_LET(wanted, row.choice<Wanted>(9, wanted_names));
  TRY_LET(state, row.choice<SandboxState>(10, sandbox_state_names));
  TRY_LET(head, row.optional_id<CheckpointId>(24));
  TRY_LET(rollback_to, row.optional_id<CheckpointId>(25));
  TRY_LET(born_from, row.optional_id<CheckpointId>(26));
  TRY_LET(companion_of, row.optional_id<SandboxId>(39));
  TRY_LET(node, row.optional_id<NodeId>(40));
  return Sandbox{.id = std::move(id),
                 .project = std::move(project),
                 .template_id = std::move(template_id),
                 .shape = shape_in(row, 3),
                 .access_token = row.text(6),
                 .started_at = row.time(7),
                 .deadline = row.optional_time(8),
                 .wanted = wanted,
                 .state = state,
                 .epoch = static_cast<Epoch>(row.integer(11)),
                 .end_reason = row.text(12),
                 .lifecycle = lifecycle_in(row, 14),
                 .pause = pause_in(row, 18),
                 .expires_at = row.optional_time(23),
                 .head = std::move(head),
                 .rollback_to = std::move(rollback_to),
                 .born_from = std::move(born_from),
                 .stopped_at = row.time(27),
                 .crashes = crashes_in(row, 28),
                 .trouble = row.text(32),
                 .previews = previews_in(row, 33),
                 .template_name = row.text(37),
                 .is_builder = row.integer(38) != 0,
                 .companion_of = std::move(companion_of),
                 .node = std::move(node)};
}

Result<KeyedSandbox> parse_keyed_sandbox(const Row& row) {
  TRY_LET(sandbox, parse_sandbox(row));
  return KeyedSandbox{std::move(sandbox), row.text(request_digest_column)};
}

Result<SandboxEvent> parse_event(const Row& row) { return SandboxEvent{row.time(0), row.text(1)}; }

Result<std::map<std::string, std::string>> read_pairs(Connection& db, std::string_view sql,
                                                      const SandboxId& id) {
  TRY_LET(rows, db.query(sql, {id.str()}));
  std::map<std::string, std::string> pairs;
  for (const Row& row : rows) pairs.emplace(row.text(0), row.text(1));
  return pairs;
}

}  // namespace

Shape shape_in(const Row& row, size_t column) {
  return {.vcpus = static_cast<uint32_t>(row.integer(column)),
          .memory_mib = static_cast<uint32_t>(row.integer(column + 1)),
          .disk_mib = static_cast<uint32_t>(row.integer(column + 2))};
}

Result<std::optional<Sandbox>> find_sandbox(Connection& db, const SandboxId& id) {
  return parse_first(db.query(select_where("id = $1"), {id.str()}), parse_sandbox);
}

Result<std::optional<Sandbox>> find_sandbox_by_token(Connection& db, const std::string& token) {
  return parse_first(db.query(select_where("access_token = $1"), {token}), parse_sandbox);
}

Result<std::optional<KeyedSandbox>> find_sandbox_by_key(Connection& db, const ProjectId& project,
                                                        const std::string& idempotency_key) {
  return parse_first(db.query(select_where("project_id = $1 AND idempotency_key = $2"),
                              {project.str(), idempotency_key}),
                     parse_keyed_sandbox);
}

Result<std::vector<Sandbox>> list_sandboxes(Connection& db, const ProjectId& project,
                                            const Listing& listing) {
  std::vector<Value> arguments;
  const auto argument = [&](Value value) {
    arguments.push_back(std::move(value));
    return fmt::format("${}", arguments.size());
  };
  const bool newest_first = listing.order == ListOrder::newest_first;
  const SandboxFilter& filter = listing.filter;

  std::string sql = select_where(
      "wanted <> 'gone' AND state <> 'starting' AND is_builder = 0 "
      "AND companion_of IS NULL AND project_id = ");
  sql += argument(project.str());
  // One that is on its way from either state to the other counts as running.
  if (filter.state) {
    sql += filter.state == SandboxState::paused ? " AND" : " AND NOT";
    sql += " (wanted = 'paused' AND state = 'paused')";
  }
  if (filter.template_id) sql += " AND template_id = " + argument(filter.template_id->str());
  if (filter.started_after) sql += " AND started_at >= " + argument(unix_ms(*filter.started_after));
  for (const auto& [name, value] : filter.metadata) {
    sql += " AND EXISTS (SELECT 1 FROM sandbox_metadata WHERE sandbox_id = sandboxes.id";
    sql += " AND name = " + argument(name);
    sql += " AND value = " + argument(value) + ")";
  }
  if (listing.after) {
    sql += newest_first ? " AND (started_at, id) < (" : " AND (started_at, id) > (";
    sql += argument(unix_ms(listing.after->time)) + ", ";
    sql += argument(listing.after->id) + ")";
  }
  sql += newest_first ? " ORDER BY started_at DESC, id DESC" : " ORDER BY started_at, id";
  sql += " LIMIT " + argument(static_cast<int64_t>(listing.limit));
  return parse_all(db.query(sql, arguments), parse_sandbox);
}

Result<std::vector<Sandbox>> list_unended(Connection& db) {
  return parse_all(db.query(select_where("ended_at IS NULL"), {}), parse_sandbox);
}

Result<std::vector<Sandbox>> list_unended_of(Connection& db, const ProjectId& project) {
  return parse_all(db.query(select_where("ended_at IS NULL AND project_id = $1"), {project.str()}),
                   parse_sandbox);
}

Result<std::vector<Sandbox>> list_placed_on(Connection& db, const NodeId& node) {
  return parse_all(db.query(select_where("node_id = $1"), {node.str()}), parse_sandbox);
}

Result<std::vector<Sandbox>> list_unsettled(Connection& db) {
  // Word for word as the index has it.
  return parse_all(
      db.query(select_where("ended_at IS NULL AND (wanted <> state OR rollback_to IS NOT NULL OR "
                            "(state = 'running' AND node_id IS NULL) OR "
                            "(state = 'paused' AND node_id IS NOT NULL)) AND NOT EXISTS "
                            "(SELECT 1 FROM claims WHERE subject = 'sandbox ' || id)"),
               {}),
      parse_sandbox);
}

Result<std::vector<SandboxId>> list_unclaimed_builders(Connection& db) {
  return parse_all(
      db.query("SELECT id FROM sandboxes WHERE is_builder = 1 AND wanted <> 'gone' AND "
               "NOT EXISTS (SELECT 1 FROM claims WHERE subject = 'builder ' || id)",
               {}),
      parse_id<SandboxId>);
}

Result<std::vector<Sandbox>> list_overdue(Connection& db, WallTime now) {
  const std::string has_its_key =
      " AND (SELECT key_revoked_at FROM projects WHERE id = project_id) IS NULL";
  return parse_all(
      db.query(
          select_where("wanted = 'running' AND state = 'running' AND deadline <= $1" +
                       has_its_key) +
              " UNION ALL " + select_where("expires_at <= $1" + has_its_key) + " UNION ALL " +
              select_where("ended_at IS NULL AND companion_of IS NOT NULL AND wanted = 'gone'"),
          {unix_ms(now)}),
      parse_sandbox);
}

Result<std::optional<Sandbox>> find_companion(Connection& db, const SandboxId& owner) {
  return parse_first(
      db.query(select_where("companion_of = $1 AND wanted <> 'gone'"), {owner.str()}),
      parse_sandbox);
}

Result<Metadata> read_metadata(Connection& db, const SandboxId& id) {
  return read_pairs(db, "SELECT name, value FROM sandbox_metadata WHERE sandbox_id = $1", id);
}

Result<std::vector<Metadata>> read_metadata(Connection& db, const std::vector<Sandbox>& sandboxes) {
  std::vector<std::string> ids;
  ids.reserve(sandboxes.size());
  for (const Sandbox& sandbox : sandboxes) ids.push_back(sandbox.id.str());
  TRY_LET(rows, query_each(db,
                           "SELECT sandbox_id, name, value FROM sandbox_metadata "
                           "WHERE sandbox_id IN (...)",
                           ids));
  std::map<std::string, Metadata> by_id;
  for (const Row& row : rows) by_id[row.text(0)].emplace(row.text(1), row.text(2));
  std::vector<Metadata> all;
  all.reserve(ids.size());
  for (const auto& id : ids) all.push_back(std::move(by_id[id]));
  return all;
}

Result<Environment> read_environment(Connection& db, const SandboxId& id) {
  TRY_LET(environment,
          read_pairs(db, "SELECT name, value FROM sandbox_environment WHERE sandbox_id = $1", id));
  for (auto& [name, value] : environment) {
    TRY_LET(plain, unsealed(db, std::move(value), "variable " + name));
    value = std::move(plain);
  }
  return std::move(environment);
}

Result<std::vector<SandboxEvent>> read_events(Connection& db, const SandboxId& id) {
  return parse_all(
      db.query(
          "SELECT happened_at, message FROM sandbox_events WHERE sandbox_id = $1 ORDER BY number",
          {id.str()}),
      parse_event);
}

}  // namespace airlock::database

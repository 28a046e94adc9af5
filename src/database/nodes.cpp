#include "database/nodes.h"

#include "database/archives.h"

namespace airlock::database {
namespace {

std::string select_nodes(std::string_view rest) {
  return fmt::format(
      "SELECT id, name, address, status, beat, lease_ms, seen_at, draining + leaving, fenced, lost "
      "FROM nodes {}",
      rest);
}

Result<NodeRecord> parse_node(const Row& row) {
  TRY_LET(id, NodeId::parse(row.text(0)));
  return NodeRecord{.id = id,
                    .name = row.text(1),
                    .address = row.text(2),
                    .status = row.text(3),
                    .beat = row.integer(4),
                    .lease = std::chrono::milliseconds(row.integer(5)),
                    .seen_at = row.time(6),
                    .draining = row.integer(7) != 0,
                    .fenced = row.integer(8) != 0,
                    .lost = row.integer(9) != 0};
}

Result<bool> has_sandboxes(Connection& db, const NodeId& id) {
  TRY_LET(rows, db.query("SELECT 1 FROM sandboxes WHERE node_id = $1 LIMIT 1", {id.str()}));
  return !rows.empty();
}

}  // namespace

Result<std::vector<NodeRecord>> list_nodes(Connection& db) {
  return parse_all(db.query(select_nodes("ORDER BY name, id"), {}), parse_node);
}

Result<std::optional<NodeRecord>> find_node(Connection& db, const NodeId& id) {
  return parse_first(db.query(select_nodes("WHERE id = $1"), {id.str()}), parse_node);
}

Result<void> record_joined(Connection& db, const NodeId& id, const std::string& name,
                           const std::string& public_key, WallTime now) {
  // A node that was removed may still run sandboxes that others have taken over. Only a single
  // machine that has become a node is new, and has some of its own.
  TRY_LET(is_expected, has_sandboxes(db, id));
  TRY_LET(joined, db.query("INSERT INTO nodes (id, name, public_key, seen_at, fenced) "
                           "VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET name = $2 "
                           "WHERE nodes.public_key = $3 RETURNING id",
                           {id.str(), name, public_key, unix_ms(now), int64_t{!is_expected}}));
  if (!joined.empty()) return ok();
  return fail(Code::forbidden,
              "node {} first joined with another key: put its state/node.key back, or "
              "`airlock node rm` it",
              id.str());
}

Result<Grant> renew_lease(Connection& db, const NodeId& id, const Renewal& renewal,
                          std::chrono::milliseconds lease, WallTime now) {
  // After the setting has been lowered, gateways still hold what is left of the longer lease.
  TRY_LET(renewed,
          db.query("UPDATE nodes SET beat = beat + 1, fenced = 0, lost = 0, address = $2, "
                   "lease_ms = CASE WHEN lease_ms <= $4 OR seen_at + lease_ms - $5 <= $4 "
                   "THEN $4 WHEN seen_at > $5 THEN lease_ms ELSE seen_at + lease_ms - $5 END, "
                   "status = $3, seen_at = $5, leaving = $6 "
                   "WHERE id = $1 AND (fenced = 0 OR beat = $7) RETURNING id",
                   {id.str(), renewal.address, json::serialize(to_json(renewal.status)),
                    int64_t{lease.count()}, unix_ms(now), int64_t{renewal.leaving},
                    renewal.cleared_for.value_or(-1)}));
  if (renewed.empty()) {
    TRY_LET(node, find_node(db, id));
    if (!node) return fail(Code::not_found, "node {} has been removed from the cluster", id.str());
    return Grant{.fence = node->beat};
  }
  TRY_LET(drained, renewal.leaving ? is_vacant(db, id) : false);
  return Grant{.lease = lease, .drained = drained};
}

Result<bool> takes_sandboxes(Connection& db, const NodeId& id) {
  TRY_LET(rows,
          db.query("SELECT draining + leaving + fenced FROM nodes WHERE id = $1", {id.str()}));
  return rows.empty() ? id == local_node() : rows[0].integer(0) == 0;
}

Result<void> set_draining(Connection& db, const NodeId& id, bool draining) {
  return db.execute("UPDATE nodes SET draining = $2 WHERE id = $1", {id.str(), int64_t{draining}});
}

Result<bool> is_vacant(Connection& db, const NodeId& id) {
  TRY_LET(is_used, has_sandboxes(db, id));
  if (is_used) return false;
  TRY_LET(waiting, list_waiting_uploads(db, id));
  return waiting.empty();
}

Result<bool> record_lost(Connection& db, const NodeId& id, int64_t beat) {
  TRY_LET(changed, db.query("UPDATE nodes SET fenced = 1, lost = 1 "
                            "WHERE id = $1 AND beat = $2 AND lost = 0 RETURNING id",
                            {id.str(), beat}));
  if (changed.empty()) return false;
  TRY(db.execute("UPDATE sandboxes SET node_id = NULL WHERE node_id = $1", {id.str()}));
  return true;
}

Result<void> erase_node(Connection& db, const NodeId& id) {
  TRY_LET(erased,
          db.query("DELETE FROM nodes WHERE id = $1 AND lost = 1 RETURNING id", {id.str()}));
  if (erased.empty()) return fail(Code::conflict, "node {} has just renewed its lease", id.str());
  return db.execute("DELETE FROM copies WHERE node_id = $1", {id.str()});
}

}  // namespace airlock::database

#include "database/copies.h"

namespace airlock::database {

Result<Whereabouts> read_whereabouts(Connection& db, const CheckpointId& id) {
  TRY_LET(rows, db.query("SELECT uploaded_at, machine, runtime, node_id, "
                         "(SELECT lost FROM nodes WHERE nodes.id = node_id) "
                         "FROM checkpoints LEFT JOIN copies ON checkpoint_id = id WHERE id = $1",
                         {id.str()}));
  if (rows.empty()) return fail(Code::not_found, "checkpoint {} is not recorded", id.str());
  Whereabouts found{!rows[0].is_null(0), {}, rows[0].text(1), rows[0].text(2)};
  for (const Row& row : rows) {
    TRY_LET(node, row.optional_id<NodeId>(3));
    if (node && row.integer(4) == 0) found.holders.push_back(*node);
  }
  return found;
}

Result<void> add_copy(Connection& db, const CheckpointId& id, const NodeId& node) {
  return db.execute(
      "INSERT INTO copies (checkpoint_id, node_id) SELECT id, $2 FROM checkpoints "
      "WHERE id = $1 AND state <> 'deleting' ON CONFLICT DO NOTHING",
      {id.str(), node.str()});
}

Result<void> erase_copy(Connection& db, const CheckpointId& id, const NodeId& node) {
  return db.execute("DELETE FROM copies WHERE checkpoint_id = $1 AND node_id = $2",
                    {id.str(), node.str()});
}

Result<std::vector<CheckpointId>> list_doomed_copies(Connection& db, const NodeId& node) {
  return parse_all(db.query("SELECT id FROM checkpoints JOIN copies ON checkpoint_id = id "
                            "WHERE state = 'deleting' AND node_id = $1",
                            {node.str()}),
                   parse_id<CheckpointId>);
}

Result<size_t> count_moving_from(Connection& db, const NodeId& node) {
  TRY_LET(rows, db.query("SELECT COUNT(*) FROM copies JOIN checkpoints c ON c.id = checkpoint_id "
                         "JOIN sandboxes s ON head = c.id WHERE copies.node_id = $1 AND "
                         "uploaded_at IS NULL AND wanted = 'running' AND s.state = 'paused'",
                         {node.str()}));
  return rows[0].integer(0);
}

Result<std::vector<Holder>> list_holders(Connection& db, const ProjectId& project) {
  return parse_all<Holder>(
      db.query("SELECT id, name, lost FROM nodes n WHERE EXISTS (SELECT 1 FROM copies JOIN "
               "checkpoints c ON c.id = checkpoint_id WHERE node_id = n.id AND project_id = $1)",
               {project.str()}),
      [](const Row& row) -> Result<Holder> {
        TRY_LET(id, NodeId::parse(row.text(0)));
        return Holder{id, row.text(1), row.integer(2) != 0};
      });
}

}  // namespace airlock::database

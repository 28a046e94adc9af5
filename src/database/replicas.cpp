#include "database/replicas.h"

#include "database/sealing.h"

namespace airlock::database {

Result<void> record_heartbeat(Connection& db, const ReplicaId& id) {
  return db.execute(
      "INSERT INTO replicas (id, beat) VALUES ($1, 0) "
      "ON CONFLICT (id) DO UPDATE SET beat = replicas.beat + 1",
      {id.str()});
}

Result<std::map<ReplicaId, int64_t>> read_heartbeats(Connection& db) {
  // One that was taken for dead may have claimed more before it really died.
  TRY_LET(rows, db.query("SELECT id, beat FROM replicas UNION SELECT replica_id, -1 FROM claims "
                         "WHERE replica_id NOT IN (SELECT id FROM replicas)",
                         {}));
  std::map<ReplicaId, int64_t> beats;
  for (const Row& row : rows) {
    TRY_LET(id, ReplicaId::parse(row.text(0)));
    beats.emplace(id, row.integer(1));
  }
  return beats;
}

Result<void> erase_replica(Connection& db, const ReplicaId& id, std::optional<int64_t> beat) {
  TRY(db.execute("DELETE FROM replicas WHERE id = $1 AND beat <= $2",
                 {id.str(), beat.value_or(INT64_MAX)}));
  return db.execute(
      "DELETE FROM claims WHERE replica_id = $1 AND NOT EXISTS "
      "(SELECT 1 FROM replicas WHERE id = $1)",
      {id.str()});
}

Result<bool> take_claim(Connection& db, const std::string& subject, const ReplicaId& replica) {
  TRY_LET(added, db.query("INSERT INTO claims (subject, replica_id) VALUES ($1, $2) "
                          "ON CONFLICT DO NOTHING RETURNING subject",
                          {subject, replica.str()}));
  if (!added.empty()) return true;
  TRY_LET(own, db.query("SELECT 1 FROM claims WHERE subject = $1 AND replica_id = $2",
                        {subject, replica.str()}));
  return !own.empty();
}

Result<void> release_claim(Connection& db, const std::string& subject, const ReplicaId& replica) {
  return db.execute("DELETE FROM claims WHERE subject = $1 AND replica_id = $2",
                    {subject, replica.str()});
}

Result<std::string> update_shared_value(Connection& db, const std::string& name,
                                        const Update& update) {
  const std::string context = "cluster value " + name;
  TRY_LET(rows, db.query("SELECT value FROM cluster_values WHERE name = $1", {name}));
  std::optional<std::string> present;
  if (!rows.empty()) {
    TRY_LET(plain, unsealed(db, rows[0].text(0), context));
    present = std::move(plain);
  }
  TRY_LET(value, update(std::move(present)));
  TRY_LET(stored, sealed(db, std::nullopt, value, context));
  TRY(
      db.execute("INSERT INTO cluster_values (name, value) VALUES ($1, $2) "
                 "ON CONFLICT (name) DO UPDATE SET value = $2",
                 {name, stored}));
  return std::move(value);
}

}  // namespace airlock::database

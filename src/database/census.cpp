#include "database/census.h"

namespace airlock::database {

Result<Census> take_census(Connection& db) {
  TRY_LET(rows, db.query(R"(
    SELECT * FROM
    (SELECT COUNT(*) FILTER (WHERE wanted = 'running' AND state = 'running') AS running,
            COUNT(*) FILTER (WHERE wanted = 'paused' AND state = 'paused') AS paused,
            COUNT(*) FILTER (WHERE wanted <> state) AS in_between
     FROM sandboxes WHERE ended_at IS NULL) AS live,
    (SELECT COUNT(*) AS kept, CAST(COALESCE(SUM(added_bytes), 0) AS BIGINT) AS bytes
     FROM checkpoints WHERE state = 'ready') AS stored,
    (SELECT COUNT(*) AS heads, MIN(c.taken_at) AS since
     FROM sandboxes s JOIN checkpoints c ON c.id = s.head
     WHERE s.wanted = 'paused' AND s.state = 'paused' AND c.durable = 1
       AND c.uploaded_at IS NULL) AS awaiting,
    (SELECT COUNT(*) AS building FROM builds WHERE status = 'building') AS under_way,
    (SELECT COUNT(*) AS revoked FROM projects WHERE key_revoked_at IS NOT NULL) AS locked)",
                         {}));
  const Row& row = rows.at(0);
  return Census{row.integer(0),       row.integer(1), row.integer(2),
                row.integer(3),       row.integer(4), row.integer(5),
                row.optional_time(6), row.integer(7), row.integer(8)};
}

}  // namespace airlock::database

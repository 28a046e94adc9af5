#include "database/backup.h"

#include "database/checkpoints.h"
#include "database/copy.h"

namespace airlock::database {

Result<void> copy_sqlite(Connection& live, const std::string& path) {
  return live.execute("VACUUM INTO $1", {path});
}

Result<void> forget_dispensable(Connection& copy) {
  return copy.run_script(R"(
    UPDATE sandboxes SET head = COALESCE(
      (SELECT id FROM checkpoints WHERE sandbox_id = sandboxes.id AND in_history = 1
         AND (uploaded_at IS NOT NULL OR cause <> 'scheduled') ORDER BY number DESC LIMIT 1), head)
    WHERE state = 'running' AND
      head IN (SELECT id FROM checkpoints WHERE cause = 'scheduled' AND uploaded_at IS NULL);

    UPDATE checkpoints SET in_history = 0 WHERE cause = 'scheduled' AND uploaded_at IS NULL AND
      NOT EXISTS (SELECT 1 FROM sandboxes WHERE head = checkpoints.id);

    DELETE FROM build_cache
    WHERE checkpoint_id IN (SELECT id FROM checkpoints WHERE uploaded_at IS NULL);)");
}

Result<Belongings> list_belongings(Connection& copy) {
  TRY_LET(holdings, read_holdings(copy));
  TRY_LET(runtimes, list_runtimes_in_use(copy));
  TRY_LET(unused, list_unused_checkpoints(copy));
  TRY_LET(waiting, parse_all(copy.query("SELECT id FROM checkpoints WHERE state = 'ready' AND "
                                        "uploaded_at IS NULL",
                                        {}),
                             parse_id<CheckpointId>));
  std::set<CheckpointId> pooled(waiting.begin(), waiting.end());
  for (const auto& id : unused) pooled.erase(id);
  TRY_LET(running, copy.query("SELECT COUNT(*) FROM sandboxes WHERE state = 'running' AND "
                              "wanted <> 'gone' AND companion_of IS NULL",
                              {}));
  return Belongings{std::move(holdings.objects), std::move(pooled), std::move(runtimes),
                    running[0].integer(0)};
}

}  // namespace airlock::database

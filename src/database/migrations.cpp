#include "database/migrations.h"

#include "base/on_exit.h"
#include "base/text.h"

namespace airlock::database {

Result<void> migrate(Connection& connection, std::span<const Migration> migrations) {
  // Replicas may start at once, and an index of a large table takes a while.
  TRY(connection.begin_alone(5min));
  const OnExit undo([&] { connection.roll_back(); });
  TRY(apply_migrations(connection, migrations));
  return connection.commit();
}

Result<void> apply_migrations(Connection& connection, std::span<const Migration> migrations) {
  TRY(connection.run_script(
      "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY, name TEXT NOT NULL)"));

  TRY_LET(newest, connection.query(
                      "SELECT version, name FROM migrations ORDER BY version DESC LIMIT 1", {}));
  const size_t applied = newest.empty() ? 0 : newest[0].integer(0);
  if (applied > migrations.size()) {
    return fail(
        Code::unsupported,
        "its schema is version {} (\"{}\"), and Airlock {} knows none after version {}: run "
        "the newer Airlock that wrote it",
        applied, printable(newest[0].text(1), 64), AIRLOCK_VERSION, migrations.size());
  }

  auto version = static_cast<int64_t>(applied);
  for (const Migration& migration : migrations.subspan(applied)) {
    ++version;
    if (auto ran = connection.run_script(migration.sql); !ran) {
      return wrap(ran.error(), "migrate to schema version {} (\"{}\")", version, migration.name);
    }
    TRY(connection.execute("INSERT INTO migrations (version, name) VALUES ($1, $2)",
                           {version, migration.name}));
  }
  return ok();
}

}  // namespace airlock::database

#include "database/copy.h"

#include <algorithm>
#include <thread>

#include "base/on_exit.h"
#include "base/text.h"
#include "database/migrations.h"

namespace airlock::database {
namespace {

using Names = std::vector<std::string>;

constexpr int64_t rows_per_page = 1000;
constexpr Duration patience = 5min;

Result<Names> texts_of(const Result<Rows>& rows) {
  return parse_all<std::string>(rows,
                                [](const Row& row) -> Result<std::string> { return row.text(0); });
}

Result<int64_t> number_in(const Result<Rows>& rows) {
  TRY(rows);
  return rows->at(0).integer(0);
}

Result<void> check_empty(Connection& postgres) {
  TRY_LET(tables, texts_of(postgres.query(
                      "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = "
                      "current_schema() AND tablename <> 'migrations' ORDER BY tablename",
                      {})));
  for (const auto& table : tables) {
    TRY_LET(rows, postgres.query(fmt::format("SELECT 1 FROM {} LIMIT 1", table), {}));
    if (rows.empty()) continue;
    return fail(Code::conflict, "it is not empty: the table {} has rows", printable(table));
  }
  return ok();
}

// Each comes after those that it refers to.
Result<Names> tables_in_order(Connection& sqlite) {
  TRY_LET(waiting, texts_of(sqlite.query("SELECT name FROM sqlite_schema WHERE type = 'table' "
                                         "AND name NOT GLOB 'sqlite_*'",
                                         {})));
  Names ordered;
  while (!waiting.empty()) {
    const size_t before = ordered.size();
    for (const auto& table : Names(waiting)) {
      TRY_LET(parents,
              texts_of(sqlite.query("SELECT \"table\" FROM pragma_foreign_key_list($1)", {table})));
      if (std::ranges::find_first_of(parents, waiting) != parents.end()) continue;
      ordered.push_back(table);
      std::erase(waiting, table);
    }
    if (ordered.size() == before) {
      return fail(Code::internal, "these tables refer to each other: {}", join(waiting, ", "));
    }
  }
  return ordered;
}

Result<int64_t> copy_table(Connection& sqlite, Connection& postgres, const std::string& table) {
  TRY_LET(columns, texts_of(sqlite.query("SELECT name FROM pragma_table_info($1)", {table})));
  Names places;
  while (places.size() < columns.size()) places.push_back(fmt::format("${}", places.size() + 1));
  const auto select =
      fmt::format("SELECT {}, rowid FROM {} WHERE rowid > $1 ORDER BY rowid LIMIT $2",
                  join(columns, ", "), table);
  const auto insert = fmt::format("INSERT INTO {} ({}) VALUES ({})", table, join(columns, ", "),
                                  join(places, ", "));

  // A migration may have given it rows, and the source has those too.
  TRY(postgres.execute("DELETE FROM " + table, {}));
  for (int64_t after = INT64_MIN;;) {
    TRY_LET(page, sqlite.query(select, {after, rows_per_page}));
    if (page.empty()) break;
    for (const Row& row : page) TRY(postgres.execute(insert, row.columns));
    after = page.back().integer(columns.size());
  }

  TRY_LET(had, number_in(sqlite.query("SELECT COUNT(*) FROM " + table, {})));
  TRY_LET(has, number_in(postgres.query("SELECT COUNT(*) FROM " + table, {})));
  if (has != had) return fail(Code::internal, "{} of {} rows have arrived", has, had);
  return has;
}

// In a transaction that is never committed.
Result<void> begin_up_to_date(Connection& sqlite) {
  TRY(sqlite.begin_write(Durability::survives_process));
  return apply_migrations(sqlite, schema());
}

}  // namespace

Result<void> check_unused(Connection& postgres) {
  // The session of a process that has just ended may still be listed.
  for (const Deadline give_up = patient_deadline(2s);; std::this_thread::sleep_for(100ms)) {
    TRY_LET(others, number_in(postgres.query(
                        "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() "
                        "AND application_name = current_setting('application_name') "
                        "AND pid <> pg_backend_pid()",
                        {})));
    if (others == 0) return check_empty(postgres);
    if (steady_now() > give_up) {
      return fail(Code::conflict, "it is in use: another Airlock is connected to it");
    }
  }
}

Result<Holdings> read_holdings(Connection& sqlite) {
  const OnExit undo([&] { sqlite.roll_back(); });
  TRY(begin_up_to_date(sqlite));
  TRY_LET(objects,
          texts_of(sqlite.query("SELECT key FROM packs WHERE stored = 1 AND damaged = 0 "
                                "UNION SELECT manifest_key FROM archives WHERE complete = 1",
                                {})));
  TRY_LET(only_in_pool,
          number_in(sqlite.query("SELECT COUNT(*) FROM sandboxes s JOIN checkpoints c "
                                 "ON c.id = s.head WHERE c.uploaded_at IS NULL",
                                 {})));
  TRY_LET(authority,
          sqlite.query("SELECT 1 FROM cluster_values WHERE name = 'gateway authority'", {}));
  return Holdings{std::move(objects), only_in_pool, !authority.empty()};
}

Result<int64_t> copy_database(Connection& sqlite, Connection& postgres) {
  const OnExit undo([&] {
    postgres.roll_back();
    sqlite.roll_back();
  });
  TRY(begin_up_to_date(sqlite));
  TRY_LET(tables, tables_in_order(sqlite));
  TRY(postgres.begin_alone(patience));
  // The server would take the time that SQLite needs for a client that is frozen.
  TRY(postgres.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'", {}));
  TRY(check_empty(postgres));
  TRY(apply_migrations(postgres, schema()));

  int64_t rows = 0;
  for (const auto& table : tables) {
    const auto copied = copy_table(sqlite, postgres, table);
    if (!copied) return wrap(copied.error(), "copy the table {}", table);
    rows += *copied;
  }
  // One machine marks a revoked key beside its key file, where no replica would see it.
  TRY(postgres.execute(
      "UPDATE archive_keys SET disabled = 1 WHERE wrapped_by = 'local' AND scope IN "
      "(SELECT 'project ' || id FROM projects WHERE key_revoked_at IS NOT NULL)",
      {}));
  TRY(postgres.commit());
  return rows;
}

}  // namespace airlock::database

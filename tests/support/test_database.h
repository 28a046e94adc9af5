#pragma once

#include <cstdlib>

#include "base/random.h"
#include "database/postgres.h"
#include "database/sqlite.h"
#include "support/testing.h"

namespace airlock {

// An empty database: an SQLite file, or under tests/postgres/with_postgres.py a schema there.
class TestDatabase {
 public:
  static const char* server() { return std::getenv("AIRLOCK_TEST_POSTGRES"); }

  TestDatabase() {
    if (server() == nullptr) return;
    must(must(database::open_postgres(server()))->run_script("CREATE SCHEMA " + schema_));
    location_ = fmt::format("{}?options=-csearch_path%3D{}", server(), schema_);
  }

  const std::string& location() const { return location_; }

  std::unique_ptr<database::Connection> connect() const {
    return must(server() != nullptr ? database::open_postgres(location_)
                                    : database::open_sqlite(location_));
  }

  // Until mend(), `change` ("INSERT" or "UPDATE") of a row fails with "I/O" if `condition` holds.
  void sabotage(std::string_view change, std::string_view table, std::string_view condition) const {
    const bool is_sqlite = server() == nullptr;
    must(connect()->run_script(fmt::format(
        "{} CREATE TRIGGER fault BEFORE {} ON {} FOR EACH ROW WHEN ({}) {}",
        is_sqlite ? ""
                  : "CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql "
                    "AS 'BEGIN RAISE ''I/O''; END';",
        change, table, condition,
        is_sqlite ? "BEGIN SELECT RAISE(FAIL, 'I/O'); END" : "EXECUTE FUNCTION fault()")));
  }

  void mend() const {
    must(connect()->run_script(server() == nullptr ? "DROP TRIGGER fault"
                                                   : "DROP FUNCTION fault CASCADE"));
  }

 private:
  TemporaryFolder folder_;
  std::string schema_ = "test_" + random_name(12);
  std::string location_ = folder_ / "db";
};

}  // namespace airlock

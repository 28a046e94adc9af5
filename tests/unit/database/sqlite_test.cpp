#include "database/sqlite.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "database/accounts.h"
#include "database/checkpoints.h"
#include "database/database.h"
#include "database/migrations.h"
#include "database/quotas.h"
#include "database/sandboxes.h"
#include "support/async_test.h"

namespace airlock::database {
namespace {

Project some_project() { return {ProjectId::generate(), "one", "acme", wall_now()}; }

ASYNC_TEST(Sqlite, OnlyItsOwnerCanReadItsFiles) {
  const TemporaryFolder folder;
  const auto database = must(co_await Database::open(folder / "db"));
  for (const char* name : {"db", "db-wal", "db-shm"}) {
    struct stat status{};
    EXPECT_EQ(stat((folder / name).c_str(), &status), 0) << name;
    EXPECT_EQ(status.st_mode & 0777, 0600) << name;
  }
}

ASYNC_TEST(Sqlite, AFileThatItCannotUseIsLeftByteForByte) {
  const TemporaryFolder folder;
  must(co_await Database::open(folder / "newer"));
  must(must(open_sqlite(folder / "newer"))->run_script("INSERT INTO migrations VALUES (99, 'x')"));
  must(replace_file(folder / "text", std::string(5000, 'x'), 0600, Durability::survives_process));

  for (const auto& [name, why] : {std::pair("newer", "version 99"), {"text", "not a database"}}) {
    const std::string before = must(read_file(folder / name));
    const auto opened = co_await Database::open(folder / name);
    EXPECT_THAT(opened ? "" : opened.error().message, testing::HasSubstr(why));
    EXPECT_TRUE(must(read_file(folder / name)) == before) << name;
  }
}

ASYNC_TEST(Sqlite, AJobThatFailsIsUndone) {
  const TemporaryFolder folder;
  const auto database = must(co_await Database::open(folder / "db"));
  const auto failed = co_await database->write([](Connection& db) -> Result<void> {
    TRY(insert_project(db, some_project()));
    return fail(Code::conflict, "changed my mind");
  });
  EXPECT_THAT(failed, FailsWith(Code::conflict, "changed my mind"));
  EXPECT_TRUE(must(co_await database->read(&list_projects)).empty());
}

ASYNC_TEST(Sqlite, CanStillWriteWhenOthersHaveFilledItsDisk) {
  const TemporaryFolder folder;
  if (mount("test", folder.path().c_str(), "tmpfs", 0, "size=160m") != 0) {
    [] { GTEST_SKIP() << "mounting a small disk needs root"; }();
    co_return;
  }
  const OnExit unmount([&] { umount2(folder.path().c_str(), MNT_DETACH); });
  const auto database = must(co_await Database::open(folder / "db"));
  const auto hog = must(open_file(folder / "hog", O_WRONLY | O_CREAT));
  const std::string megabyte(1 << 20, 'x');
  while (write_all(hog.get(), megabyte)) continue;
  EXPECT_EQ(must(free_space(folder.path())), 0);

  must(co_await database->write([](Connection& db) { return insert_project(db, some_project()); }));
  EXPECT_EQ(must(co_await database->read(&list_projects)).size(), 1);
}

TEST(Sqlite, AFullDiskIsNamedAndLeavesItUsable) {
  const TemporaryFolder folder;
  const auto db = must(open_sqlite(folder / "db"));
  must(db->run_script("CREATE TABLE a (x TEXT); PRAGMA max_page_count = 8"));
  must(db->begin_write(Durability::survives_power_loss));
  EXPECT_THAT(db->execute("INSERT INTO a VALUES ($1)", {std::string(1 << 20, 'x')}),
              FailsWith(Code::no_space, "full"));
  db->roll_back();
  EXPECT_TRUE(db->execute("INSERT INTO a VALUES ($1)", {"small"}));
}

// Fails the test for any statement that would read a whole table, or sort.
class Explaining final : public Connection {
 public:
  explicit Explaining(Connection& inner) : inner_(inner) {}

  Result<Rows> query(std::string_view sql, const std::vector<Value>& arguments) override {
    for (const Row& step :
         must(inner_.query(fmt::format("EXPLAIN QUERY PLAN {}", sql), arguments))) {
      EXPECT_THAT(step.text(3), Not(testing::ContainsRegex("^SCAN|TEMP B-TREE"))) << sql;
      ++steps;
    }
    return inner_.query(sql, arguments);
  }
  Result<void> run_script(const std::string& sql) override { return inner_.run_script(sql); }
  Result<void> begin_read() override { return inner_.begin_read(); }
  Result<void> begin_write(Durability level) override { return inner_.begin_write(level); }
  Result<void> commit() override { return inner_.commit(); }
  void roll_back() override { inner_.roll_back(); }

  size_t steps = 0;

 private:
  Connection& inner_;
};

TEST(Sqlite, EveryQueryInASandboxsLifeUsesAnIndex) {
  const TemporaryFolder folder;
  const auto inner = must(open_sqlite(folder / "db"));
  must(migrate(*inner, schema()));
  Explaining db(*inner);
  const Project project = some_project();
  const Sandbox sandbox{SandboxId::generate(), project.id, TemplateId::generate()};
  const WallTime now = wall_now();

  must(insert_project(db, project));
  must(find_caller(db, "key"));
  must(find_sandbox_by_key(db, project.id, "key"));
  must(insert_sandbox(db, sandbox, {{"k", "v"}}, {{"K", "v"}}, std::nullopt));
  must(read_environment(db, sandbox.id));
  must(record_running(db, sandbox.id, now));
  must(find_sandbox(db, sandbox.id));
  must(find_sandbox_by_token(db, "token"));
  must(read_metadata(db, sandbox.id));
  for (const ListOrder order : {ListOrder::newest_first, ListOrder::oldest_first}) {
    must(list_sandboxes(db, project.id, {.order = order}));
    must(list_sandboxes(
        db, project.id,
        {{{{"k", "v"}}, sandbox.template_id, now}, order, {{now, sandbox.id.str()}}}));
  }
  must(list_unended(db));
  must(update_sandbox(db, sandbox, "changed", now));
  const Checkpoint checkpoint{CheckpointId::generate(), project.id, sandbox.id};
  must(insert_checkpoint(db, checkpoint));
  must(record_taken(db, checkpoint, std::nullopt, ""));
  must(list_restorable(db, sandbox));
  must(list_unused_checkpoints(db));
  must(read_stored_mib(db, project.id));
  must(list_unclaimed_drafts(db));
  must(postpone_deadlines(db, now, now));
  must(list_overdue(db, now));
  must(want_gone(db, sandbox.id, "done", now));
  must(record_ended(db, sandbox.id, now));
  must(read_events(db, sandbox.id));
  must(erase_ended_before(db, now + 1s, 1));
  EXPECT_GT(db.steps, 20);
}

}  // namespace
}  // namespace airlock::database

#include "database/copy.h"

#include "database/accounts.h"
#include "database/keys.h"
#include "database/migrations.h"
#include "database/sandboxes.h"
#include "support/test_database.h"

namespace airlock::database {
namespace {

class Copy : public testing::Test {
 protected:
  void fill() {
    must(migrate(*from, schema()));
    must(from->begin_write(Durability::survives_process));
    must(insert_project(*from, project));
    for (int i = 0; i < 1100; ++i) {
      sandbox.id = SandboxId::generate();
      sandbox.access_token = std::to_string(i);
      must(insert_sandbox(*from, sandbox, metadata, {}, std::nullopt));
    }
    must(from->commit());
  }

  TemporaryFolder folder;
  std::unique_ptr<Connection> from = must(open_sqlite(folder / "db"));
  TestDatabase target;
  std::unique_ptr<Connection> to = target.connect();
  Project project{ProjectId::generate(), "one", "acme", wall_now()};
  Sandbox sandbox{SandboxId::generate(), project.id, TemplateId::generate()};
  Metadata metadata = {{"odd", std::string("a\0\xff", 3)}};
};

TEST_F(Copy, TakesEveryRowAndOnlyOnce) {
  fill();
  must(check_unused(*to));
  EXPECT_GT(must(copy_database(*from, *to)), 3300);
  EXPECT_EQ(must(list_unended(*to)).size(), 1100);
  EXPECT_EQ(must(find_sandbox(*to, sandbox.id)), must(find_sandbox(*from, sandbox.id)));
  EXPECT_EQ(must(read_metadata(*to, sandbox.id)), metadata);
  must(migrate(*to, schema()));

  EXPECT_THAT(check_unused(*to), FailsWith(Code::conflict, "not empty"));
  EXPECT_THAT(copy_database(*from, *to), FailsWith(Code::conflict, "not empty"));
}

TEST_F(Copy, ThatFailsLeavesNothingAndCanBeRepeated) {
  fill();
  must(migrate(*to, schema()));
  target.sabotage("INSERT", "sandbox_events", "TRUE");
  EXPECT_THAT(copy_database(*from, *to), FailsWith(Code::internal, "sandbox_events"));
  must(check_unused(*to));
  target.mend();
  must(copy_database(*from, *to));
}

TEST_F(Copy, KeepsARevokedKeyRevoked) {
  fill();
  must(write_wrapped_key(*from, project.id, {"wrapped", "local"}));
  must(record_revoked(*from, project.id, wall_now()));
  must(copy_database(*from, *to));
  EXPECT_TRUE(must(find_wrapped_key(*to, project.id))->disabled);
}

TEST_F(Copy, PassesOverNoTable) {
  fill();
  must(from->run_script("CREATE TABLE unheard_of (x TEXT)"));
  EXPECT_THAT(copy_database(*from, *to), FailsWith(Code::internal, "unheard_of"));
}

TEST_F(Copy, LeavesAnOlderSourceAsItWas) {
  must(migrate(*from, schema().first(1)));
  must(from->run_script("INSERT INTO admin_keys VALUES ('hash', 1)"));
  EXPECT_FALSE(must(read_holdings(*from)).has_authority);
  must(copy_database(*from, *to));
  EXPECT_EQ(must(to->query("SELECT 1 FROM admin_keys", {})).size(), 1);
  EXPECT_EQ(must(from->query("SELECT 1 FROM migrations", {})).size(), 1);
}

TEST_F(Copy, RefusesADatabaseThatIsInUse) {
  const auto other = target.connect();
  must(migrate(*other, schema()));
  EXPECT_THAT(check_unused(*to), FailsWith(Code::conflict, "in use"));
}

}  // namespace
}  // namespace airlock::database

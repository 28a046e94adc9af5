#include "database/backup.h"

#include <fcntl.h>

#include "base/units.h"
#include "cli/backup/collect.h"
#include "database/migrations.h"
#include "database/sqlite.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ScriptedStore final : public storage::ObjectStore {
 public:
  std::function<Result<std::string>(const std::string& key)> answer;

  Task<Result<std::string>> get(std::string key, size_t) override { co_return answer(key); }
  Task<Result<void>> put(std::string, std::string) override { co_return unasked(); }
  Task<Result<std::string>> get_part(std::string, uint64_t, size_t) override {
    co_return unasked();
  }
  Task<Result<void>> remove(std::string) override { co_return unasked(); }
  Task<Result<storage::ObjectPage>> list(std::string, std::string) override { co_return unasked(); }

 private:
  static Failure unasked() { return fail(Code::internal, "a backup only gets"); }
};

class Backup : public testing::Test {
 protected:
  void SetUp() override {
    must(make_folder(layout.state(), 0700));
    live = must(database::open_sqlite(layout.database()));
    must(database::migrate(*live, database::schema()));
  }

  void sql(const std::string& script) const { must(live->run_script(script)); }

  Result<Collected> take() {
    auto collected = run_loop(collect(layout, store, writer));
    must(writer.finish());
    return collected;
  }

  // Unpacks each member into `folder`, under its last name.
  std::vector<std::string> unpack() const {
    const Fd input = must(open_file(folder / "backup", O_RDONLY));
    auto reader = must(BackupReader::open(input.get()));
    std::vector<std::string> paths;
    while (const auto member = must(reader.next())) {
      paths.push_back(member->path);
      const auto name = member->path.substr(member->path.rfind('/') + 1);
      must(reader.read_into(*member, must(open_file(folder / name, O_WRONLY | O_CREAT | O_EXCL))));
    }
    return paths;
  }

  TemporaryFolder data, folder;
  const Layout layout{data.path()};
  std::unique_ptr<database::Connection> live;
  std::shared_ptr<ScriptedStore> store = std::make_shared<ScriptedStore>();
  Fd file = must(open_file(folder / "backup", O_WRONLY | O_CREAT));
  BackupWriter writer = must(BackupWriter::open(file.get()));
  const Failure absent = fail(Code::not_found, "there is none");
};

TEST_F(Backup, KeepsHolesWhereverTheyAre) {
  constexpr off_t size = 8 * MiB;
  const std::map<std::string, std::vector<off_t>> files = {
      {"ends", {0, size - 4}}, {"hollow", {}}, {"middle", {3 * MiB}}, {"start", {0}}};
  for (const auto& [name, offsets] : files) {
    const Fd each = must(open_file(data / name, O_RDWR | O_CREAT));
    ASSERT_EQ(ftruncate(each.get(), size), 0);
    for (const off_t offset : offsets) ASSERT_EQ(pwrite(each.get(), "data", 4, offset), 4);
    must(writer.add_file(name, each));
  }
  must(writer.add_bytes("empty", ""));
  EXPECT_LT(must(writer.finish()), size);
  EXPECT_THAT(unpack(), ElementsAre("ends", "hollow", "middle", "start", "empty"));
  for (const auto& [name, offsets] : files) {
    EXPECT_EQ(must(sha256_of_file(folder / name)), must(sha256_of_file(data / name))) << name;
  }
}

TEST_F(Backup, IsRefusedWithAPathThatLeadsOut) {
  must(writer.add_bytes("state/../../etc/passwd", "x"));
  must(writer.finish());
  const Fd input = must(open_file(folder / "backup", O_RDONLY));
  EXPECT_THAT(must(BackupReader::open(input.get())).next(),
              FailsWith(Code::invalid_argument, "does not belong"));
}

TEST_F(Backup, TakesALaterMomentIfTheServerRemovesAnObjectMeanwhile) {
  sql("INSERT INTO packs (key, stored) VALUES ('kept', 1), ('old', 1)");
  store->answer = [&](const std::string& key) -> Result<std::string> {
    if (key != "old") return key;
    sql("UPDATE packs SET key = 'new' WHERE key = 'old'");
    return absent;
  };
  EXPECT_THAT(must(take()).missing, IsEmpty());
  EXPECT_THAT(unpack(), ElementsAre("objects/kept", "objects/new", "state/airlock.db"));
  const auto copy = must(database::open_sqlite(folder / "airlock.db"));
  EXPECT_THAT(must(database::list_belongings(*copy)).objects, ElementsAre("kept", "new"));
}

TEST_F(Backup, NamesWhatWasLostBeforeAndHasTheRest) {
  sql("INSERT INTO packs (key, stored) VALUES ('kept', 1), ('lost', 1)");
  store->answer = [&](const auto& key) {
    return key == "kept" ? Result<std::string>(key) : absent;
  };
  EXPECT_THAT(must(take()).missing, ElementsAre("objects/lost"));
  EXPECT_THAT(unpack(), ElementsAre("objects/kept", "state/airlock.db"));
}

TEST_F(Backup, DoesNotTakeAStoreThatIsDownForOneThatIsEmpty) {
  sql("INSERT INTO packs (key, stored) VALUES ('kept', 1)");
  store->answer = [](const auto&) { return fail(Code::unavailable, "it is down"); };
  EXPECT_THAT(take(), FailsWith(Code::unavailable, "it is down"));
}

TEST_F(Backup, TakesFromThePoolOnlyWhatASandboxCannotDoWithout) {
  sql(R"(
    PRAGMA foreign_keys = OFF;
    INSERT INTO checkpoints (id, sandbox_id, number, cause, uploaded_at, project_id, contents, state,
                             in_history, taken_at, durable)
    SELECT *, 'p', 'disk', 'ready', 1, 0, 1 FROM (VALUES
      ('a1', 'a', 1, 'scheduled', 1), ('a2', 'a', 2, 'scheduled', NULL),
      ('b1', 'b', 1, 'scheduled', NULL), ('b2', 'b', 2, 'scheduled', NULL),
      ('c1', 'c', 1, 'manual', NULL), ('c2', 'c', 2, 'pause', NULL));
    INSERT INTO sandboxes (id, access_token, head, wanted, state, project_id, template_id, vcpus,
                           memory_mib, disk_mib, started_at, epoch)
    SELECT column1, column1, column2, column3, column3, 'p', 't', 1, 1, 1, 0, 1 FROM (VALUES
      ('a', 'a2', 'running'), ('b', 'b2', 'running'), ('c', 'c2', 'paused'));)");
  const Collected collected = must(take());
  EXPECT_EQ(collected.running, 2);
  EXPECT_THAT(collected.missing,
              ElementsAre("pool/checkpoints/b2", "pool/checkpoints/c1", "pool/checkpoints/c2"));
  EXPECT_EQ(must(live->query("SELECT head FROM sandboxes WHERE id = 'a'", {}))[0].text(0), "a2");
}

}  // namespace
}  // namespace airlock::cli

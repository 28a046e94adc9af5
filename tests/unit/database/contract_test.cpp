// What every database engine must do. `unit` runs it on SQLite, and `postgres` on PostgreSQL.

#include <array>

#include "database/accounts.h"
#include "database/archives.h"
#include "database/checkpoints.h"
#include "database/copies.h"
#include "database/migrations.h"
#include "database/sandboxes.h"
#include "model/limits.h"
#include "support/test_database.h"

namespace airlock::database {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const WallTime noon = from_unix_ms(1'800'000'000'000);

class EmptyDatabase : public testing::Test {
 protected:
  TestDatabase database;
  std::unique_ptr<Connection> connection = database.connect();
  Connection& db = *connection;
};

class Contract : public EmptyDatabase {
 protected:
  void SetUp() override {
    must(migrate(db, schema()));
    must(insert_project(db, project));
  }

  Sandbox record(const std::string& name, WallTime start) const {
    return {.id = must(SandboxId::parse(name)),
            .project = project.id,
            .template_id = must(TemplateId::parse("base")),
            .shape = {2, 1024, 10240},
            .access_token = "token-" + name,
            .started_at = start,
            .deadline = start + 60s};
  }

  SandboxId run(const std::string& name, WallTime start = noon, const Metadata& metadata = {}) {
    const Sandbox sandbox = record(name, start);
    must(insert_sandbox(db, sandbox, metadata, {{"SECRET", "1"}}, Idempotency{name, "digest"}));
    must(record_running(db, sandbox.id, start));
    return sandbox.id;
  }

  void end(const SandboxId& id, WallTime when = noon) {
    must(want_gone(db, id, "done", when));
    must(record_ended(db, id, when));
  }

  CheckpointId take(const SandboxId& sandbox, Cause cause = Cause::manual) {
    const Checkpoint checkpoint{CheckpointId::generate(), project.id, sandbox, Contents::disk,
                                cause};
    must(insert_checkpoint(db, checkpoint));
    must(add_copy(db, checkpoint.id, node));
    must(record_taken(db, checkpoint, std::nullopt, ""));
    return checkpoint.id;
  }

  // It has one pack, with one chunk.
  void upload(const CheckpointId& id, const std::string& pack) {
    must(begin_archive(db, {id, project.id}, std::nullopt, noon));
    must(announce_pack(db, id, pack));
    must(record_pack(db, id, pack, 100, {{"in " + pack, {pack, 15, 85}}}));
    must(complete_archive(db, id, {pack}, 10, noon));
  }

  std::vector<std::string> collected_packs() {
    // The first time frees packs for the second.
    must(collect_garbage(db, must(find_unreferenced(db))));
    auto keys = must(collect_garbage(db, must(find_unreferenced(db))));
    for (const auto& key : keys) must(record_removed(db, key));
    std::erase_if(keys, [](const auto& key) { return key.starts_with("projects/"); });
    return keys;
  }

  static std::vector<std::string> names(Result<std::vector<Sandbox>> sandboxes) {
    std::vector<std::string> all;
    for (const Sandbox& sandbox : must(std::move(sandboxes))) all.push_back(sandbox.id.str());
    return all;
  }

  std::vector<std::string> listed(Listing listing) {
    if (listing.limit == 0) listing.limit = 10;
    return names(list_sandboxes(db, project.id, listing));
  }

  Project project{ProjectId::generate(), "one", "acme", noon};
  NodeId node = NodeId::generate();
};

constexpr std::array two_steps = {Migration{"first", "CREATE TABLE a (x BIGINT)"},
                                  Migration{"second", "ALTER TABLE a ADD COLUMN y TEXT"}};

TEST_F(EmptyDatabase, MigratingAppliesEachStepOnceAndKeepsTheData) {
  must(migrate(db, std::span(two_steps).first(1)));
  must(db.execute("INSERT INTO a (x) VALUES (7)", {}));
  must(migrate(db, two_steps));
  must(migrate(db, two_steps));
  EXPECT_THAT(must(db.query("SELECT x, y FROM a", {})).at(0).columns,
              ElementsAre(Value(int64_t{7}), Value()));
}

TEST_F(EmptyDatabase, WhatAMachineHeldBeforeThereWereNodesIsOnItsOwnNode) {
  must(migrate(db, schema().first(7)));
  must(db.run_script(R"(
    INSERT INTO organizations VALUES ('o', 'acme', 0);
    INSERT INTO projects (id, organization_id, name, created_at) VALUES ('p', 'o', 'one', 0);
    INSERT INTO sandboxes (id, project_id, template_id, vcpus, memory_mib, disk_mib, access_token,
                           started_at, wanted, state, epoch, ended_at)
      VALUES ('runs', 'p', 'base', 1, 256, 256, 'a', 0, 'running', 'running', 1, NULL),
             ('pausing', 'p', 'base', 1, 256, 256, 'b', 0, 'paused', 'running', 1, NULL),
             ('paused', 'p', 'base', 1, 256, 256, 'c', 0, 'paused', 'paused', 1, NULL),
             ('ended', 'p', 'base', 1, 256, 256, 'd', 0, 'gone', 'ended', 1, 5);
    INSERT INTO checkpoints (id, project_id, sandbox_id, contents, cause, state, taken_at, durable)
      VALUES ('head', 'p', 'paused', 'full', 'pause', 'ready', 0, 1);
  )"));
  must(migrate(db, schema()));

  std::vector<std::string> placed;
  for (const Sandbox& each : must(list_placed_on(db, local_node())))
    placed.push_back(each.id.str());
  EXPECT_THAT(placed, testing::UnorderedElementsAre("runs", "pausing"));
  const auto head = must(CheckpointId::parse("head"));
  EXPECT_THAT(must(read_whereabouts(db, head)).holders, ElementsAre(local_node()));
  EXPECT_THAT(must(list_waiting_uploads(db, local_node())), ElementsAre(head));
}

TEST_F(EmptyDatabase, AFailedMigrationChangesNothing) {
  const std::array broken = {two_steps[0], Migration{"broken", "ALTER TABLE absent ADD x TEXT"}};
  EXPECT_THAT(migrate(db, broken), FailsWith(Code::internal, "version 2 (\"broken\")"));
  EXPECT_FALSE(db.query("SELECT x FROM a", {}));
  EXPECT_TRUE(migrate(db, two_steps));
}

TEST_F(EmptyDatabase, ANewerSchemaIsRefusedByName) {
  must(migrate(db, two_steps));
  EXPECT_THAT(migrate(db, std::span(two_steps).first(1)),
              FailsWith(Code::unsupported, "version 2 (\"second\")"));
}

TEST_F(EmptyDatabase, ArgumentsGoByNumberAndStayData) {
  const std::string awkward = "'); DROP TABLE a; -- \u4e2d $1";
  EXPECT_THAT(must(db.query("SELECT $2, $1, $2, $3", {"", awkward, Null()})).at(0).columns,
              ElementsAre(Value(awkward), Value(""), Value(awkward), Value()));
  EXPECT_FALSE(db.query("SELECT $2", {"one"}));
}

TEST_F(EmptyDatabase, AnArgumentMayBeNullOrUnusedAnywhere) {
  for (const Value& value : {Value(), Value(int64_t{1}), Value("text")}) {
    const auto rows =
        must(db.query("SELECT $2 IS NULL, '$9', SUM($4)", {Null(), value, "", INT64_MAX, Null()}));
    EXPECT_THAT(rows.at(0).columns,
                ElementsAre(Value(int64_t{value == Value()}), Value("$9"), Value(INT64_MAX)));
  }
}

TEST_F(EmptyDatabase, TextIsAnyBytes) {
  using namespace std::string_literals;
  must(db.run_script("CREATE TABLE a (x TEXT PRIMARY KEY)"));
  for (const auto& text : {"a\0b"s, "a"s, "\xff"s, "\xed\xa0\x80"s, "\x02hex:ff"s, "\\x00"s, ""s}) {
    must(db.execute("INSERT INTO a (x) VALUES ($1)", {text}));
    EXPECT_THAT(must(db.query("SELECT x FROM a WHERE x = $1", {text})).at(0).columns,
                ElementsAre(Value(text)));
  }
}

TEST_F(EmptyDatabase, TextSortsByItsBytes) {
  must(db.run_script("CREATE TABLE a (x TEXT); INSERT INTO a VALUES ('a'), ('B'), ('_'), ('-')"));
  std::string sorted;
  for (const Row& row : must(db.query("SELECT x FROM a ORDER BY x", {}))) sorted += row.text(0);
  EXPECT_EQ(sorted, "-B_a");
}

TEST_F(Contract, ARollBackUndoesTheTransaction) {
  must(db.begin_write(Durability::survives_power_loss));
  const SandboxId id = run("a");
  db.roll_back();
  EXPECT_EQ(must(find_sandbox(db, id)), std::nullopt);
}

TEST_F(Contract, ASandboxComesBackAsItWasStored) {
  const Sandbox sandbox = record("a", noon);
  const Metadata metadata = {{"k y", "\u00e9"}, {"empty", ""}};
  must(insert_sandbox(db, sandbox, metadata, {{"A", "1"}}, Idempotency{"key", "digest"}));
  EXPECT_EQ(must(find_sandbox(db, sandbox.id)), sandbox);
  EXPECT_EQ(must(find_sandbox_by_token(db, "token-a")), sandbox);
  EXPECT_EQ(must(find_sandbox_by_key(db, project.id, "key"))->request_digest, "digest");
  EXPECT_FALSE(must(find_sandbox_by_key(db, ProjectId::generate(), "key")));
  EXPECT_EQ(must(read_metadata(db, sandbox.id)), metadata);
  EXPECT_EQ(must(read_environment(db, sandbox.id)), (Environment{{"A", "1"}}));
}

TEST_F(Contract, TokensAndIdempotencyKeysAreUnique) {
  run("a");
  Sandbox twin = record("b", noon);
  EXPECT_FALSE(insert_sandbox(db, twin, {}, {}, Idempotency{"a", ""}));
  twin.access_token = "token-a";
  EXPECT_FALSE(insert_sandbox(db, twin, {}, {}, std::nullopt));
}

TEST_F(Contract, AnEndIsFinalAndKeepsItsFirstReason) {
  const SandboxId id = run("a");
  must(record_ended(db, id, noon));
  EXPECT_TRUE(must(find_sandbox(db, id))->is_running());

  end(id);
  const auto ended = must(find_sandbox(db, id));
  must(want_gone(db, id, "again", noon));
  must(record_running(db, id, noon + 1s));
  must(record_ended(db, id, noon + 1s));
  EXPECT_EQ(must(find_sandbox(db, id)), ended);
  EXPECT_EQ(ended->end_reason, "done");
  EXPECT_EQ(must(read_events(db, id)).size(), 4);
  EXPECT_THAT(must(read_environment(db, id)), IsEmpty());
}

TEST_F(Contract, ListsByOrderPlaceAndFilter) {
  run("a", noon, {{"x", "1"}, {"y", "2"}});
  const SandboxId b = run("b", noon + 1s, {{"x", "1"}});
  run("c", noon + 1s, {{"x", "2"}, {"y", "1"}});
  end(run("ended"));
  must(insert_sandbox(db, record("starting", noon), {}, {}, std::nullopt));

  const Position at_b{noon + 1s, b.str()};
  EXPECT_THAT(listed({}), ElementsAre("c", "b", "a"));
  EXPECT_THAT(listed({.order = ListOrder::oldest_first, .limit = 2}), ElementsAre("a", "b"));
  EXPECT_THAT(listed({.after = at_b}), ElementsAre("a"));
  EXPECT_THAT(listed({.order = ListOrder::oldest_first, .after = at_b}), ElementsAre("c"));
  EXPECT_THAT(listed({{.metadata = {{"x", "1"}}}}), ElementsAre("b", "a"));
  EXPECT_THAT(listed({{.metadata = {{"x", "1"}, {"y", "2"}}}}), ElementsAre("a"));
  EXPECT_THAT(listed({{.started_after = noon + 1ms}}), ElementsAre("c", "b"));
  EXPECT_THAT(listed({{.template_id = TemplateId::generate()}}), IsEmpty());
  EXPECT_THAT(names(list_unended(db)), testing::UnorderedElementsAre("a", "b", "c", "starting"));
}

TEST_F(Contract, PostponingMovesOnlyEarlierDeadlines) {
  run("early", noon);
  const SandboxId late = run("late", noon + 1h);
  EXPECT_THAT(names(list_overdue(db, noon + 60s)), ElementsAre("early"));
  must(postpone_deadlines(db, noon + 90s, noon));
  EXPECT_THAT(names(list_overdue(db, noon + 89s)), IsEmpty());
  EXPECT_EQ(must(find_sandbox(db, late))->deadline, noon + 1h + 60s);
}

TEST_F(Contract, KeepsOnlyTheNewestEvents) {
  const SandboxId id = run("a");
  must(db.begin_write(Durability::survives_process));
  for (int i = 1; i <= 150; ++i) must(add_event(db, id.str(), "event", noon + i * 1s));
  must(db.commit());
  const auto events = must(read_events(db, id));
  ASSERT_EQ(events.size(), max_events_per_sandbox);
  EXPECT_EQ(events.front().at, noon + 51s);
  EXPECT_EQ(events.back().at, noon + 150s);
}

TEST_F(Contract, PruningErasesOnlyWhatEndedLongAgo) {
  const SandboxId old = run("old", noon, {{"k", "v"}});
  const SandboxId recent = run("recent");
  const SandboxId live = run("live");
  end(old);
  end(recent, noon + 2h);
  EXPECT_EQ(must(erase_ended_before(db, noon + 1h, 10)), 1);
  EXPECT_THAT(must(read_events(db, old)), IsEmpty());
  EXPECT_THAT(must(read_metadata(db, old)), IsEmpty());
  EXPECT_TRUE(must(find_sandbox(db, recent)));
  EXPECT_TRUE(must(find_sandbox(db, live)));
}

TEST_F(Contract, OfScheduledCheckpointsOnlyTheNewestWaitsToBeUploaded) {
  const SandboxId id = run("a");
  const CheckpointId manual = take(id);
  take(id, Cause::scheduled);
  const CheckpointId newest = take(id, Cause::scheduled);
  EXPECT_THAT(must(list_waiting_uploads(db, node)), ElementsAre(newest, manual));
  EXPECT_THAT(must(list_evictable(db, node)), IsEmpty());

  upload(newest, "pack");
  EXPECT_THAT(must(list_waiting_uploads(db, node)), ElementsAre(manual));
  EXPECT_THAT(must(list_evictable(db, node)), ElementsAre(newest));
  must(report_damage(db, "pack"));
  EXPECT_THAT(must(list_evictable(db, node)), IsEmpty());
  EXPECT_THAT(must(find_chunks(db, newest, {"in pack"})), IsEmpty());
  EXPECT_THAT(must(list_waiting_uploads(db, node)), testing::UnorderedElementsAre(manual, newest));
  EXPECT_TRUE(must(was_completed(db, newest)));
}

TEST_F(Contract, APackOutlivesItsCheckpointWhileAnUploadMayReferToIt) {
  const SandboxId id = run("a");
  const CheckpointId first = take(id);
  const CheckpointId second = take(id);
  const CheckpointId late = take(id);
  upload(first, "shared");
  upload(second, "passed over");
  must(begin_archive(db, {late, project.id}, std::nullopt, noon));
  must(pin_packs_of(db, late, second));
  EXPECT_EQ(must(find_chunks(db, late, {"in shared"})).size(), 1);
  must(announce_pack(db, late, "cut off"));
  must(mark_deleting(db, first));
  must(mark_deleting(db, second));
  EXPECT_THAT(collected_packs(), IsEmpty());

  must(complete_archive(db, late, {"shared"}, 10, noon));
  EXPECT_THAT(collected_packs(), testing::UnorderedElementsAre("passed over", "cut off"));
  EXPECT_THAT(must(find_chunks(db, late, {"in passed over"})), IsEmpty());
  must(mark_deleting(db, late));
  EXPECT_THAT(collected_packs(), ElementsAre("shared"));
}

TEST_F(Contract, ObjectsThatArriveAfterTheirRemovalAreRemovedAgain) {
  const ArchiveName archive{take(run("a")), project.id};
  const std::string pack = "on its way";
  must(begin_archive(db, archive, std::nullopt, noon));
  must(announce_pack(db, archive.id, pack));
  EXPECT_FALSE(must(discard_if_late(db, pack)));
  EXPECT_FALSE(must(discard_if_late(db, archive)));
  EXPECT_THAT(must(collect_garbage(db, {})), IsEmpty());

  must(mark_deleting(db, archive.id));
  EXPECT_THAT(collected_packs(), ElementsAre(pack));
  EXPECT_TRUE(must(discard_if_late(db, pack)));
  EXPECT_TRUE(must(discard_if_late(db, archive)));
  EXPECT_THAT(must(collect_garbage(db, {})),
              testing::UnorderedElementsAre(pack, archive.manifest_key()));
}

TEST_F(Contract, APackThatIsPinnedAfterItWasFoundUnreferencedStays) {
  const SandboxId id = run("a");
  const CheckpointId first = take(id);
  const CheckpointId late = take(id);
  upload(first, "pack");
  must(mark_deleting(db, first));
  must(collect_garbage(db, must(find_unreferenced(db))));
  const Unreferenced found = must(find_unreferenced(db));
  EXPECT_THAT(found.packs, ElementsAre("pack"));

  must(begin_archive(db, {late, project.id}, std::nullopt, noon));
  must(find_chunks(db, late, {"in pack"}));
  EXPECT_THAT(must(collect_garbage(db, found)), testing::Not(testing::Contains("pack")));
}

TEST_F(Contract, FindsAnyNumberOfChunksInTheOrderAsked) {
  const CheckpointId id = take(run("a"));
  upload(id, "one");
  upload(id, "two");
  std::vector<std::string> names(150, "absent");
  names.front() = "in two";
  names.back() = "in one";
  std::vector<std::string> packs;
  for (const auto& [name, place] : must(find_chunks(db, id, names))) packs.push_back(place.pack);
  EXPECT_THAT(packs, ElementsAre("two", "one"));
}

TEST_F(Contract, AProjectGoesWithItsKeysOnceItsSandboxesHaveEnded) {
  must(insert_api_key(db, project.id, {ApiKeyId::generate()}, "secret"));
  const SandboxId id = run("a");
  EXPECT_THAT(delete_project(db, project), FailsWith(Code::conflict, "still has sandboxes"));
  EXPECT_EQ(must(find_caller(db, "secret"))->project, project.id);
  end(id);
  must(delete_project(db, project));
  EXPECT_FALSE(must(find_caller(db, "secret")));
  EXPECT_FALSE(must(find_sandbox(db, id)));
}

TEST_F(Contract, AProjectsNameAndIdAreBothTaken) {
  for (const std::string& name : {project.name, project.id.str()}) {
    EXPECT_EQ(must(find_project(db, name))->organization, "acme");
    EXPECT_THAT(insert_project(db, {ProjectId::generate(), name, "other", noon}),
                FailsWith(Code::already_exists, name));
  }
}

}  // namespace
}  // namespace airlock::database

#include <sqlite3.h>

#include <atomic>
#include <set>

#include "rig.h"

namespace airlock::control {
namespace {

using testing::HasSubstr;

RIG_TEST(Bootstrap, KeepsKeysThatWorkAndReplacesThoseThatDoNot) {
  const BootstrapKeys first = rig.keys;
  EXPECT_TRUE(must(co_await rig.accounts().authenticate(first.admin_key)).is_admin());
  const auto same = must(co_await rig.accounts().bootstrap(first));
  EXPECT_EQ(same.api_key, first.api_key);
  EXPECT_EQ(same.admin_key, first.admin_key);

  must(co_await rig.accounts().delete_project("default"));
  const auto mended = must(co_await rig.accounts().bootstrap(first));
  EXPECT_EQ(mended.admin_key, first.admin_key);
  EXPECT_FALSE(co_await rig.accounts().authenticate(first.api_key));
  EXPECT_FALSE(must(co_await rig.accounts().authenticate(mended.api_key)).is_admin());

  const auto swapped = must(co_await rig.accounts().bootstrap({mended.admin_key, mended.api_key}));
  EXPECT_FALSE(must(co_await rig.accounts().authenticate(swapped.api_key)).is_admin());
  EXPECT_TRUE(must(co_await rig.accounts().authenticate(swapped.admin_key)).is_admin());
  EXPECT_FALSE(co_await rig.accounts().authenticate(mended.admin_key));
  EXPECT_TRUE(co_await rig.accounts().authenticate(mended.api_key));
}

SQLITE_RIG_TEST(Keys, WorkUntilRevokedAndAreNeverStored) {
  const Project team = must(co_await rig.accounts().create_project("team", "acme"));
  const IssuedKey issued = must(co_await rig.accounts().create_key("team", "ci"));
  EXPECT_EQ(must(co_await rig.accounts().authenticate(issued.key)).project, team.id);
  EXPECT_EQ(must(co_await rig.accounts().list_keys("team")).size(), 1);
  EXPECT_EQ(must(co_await rig.accounts().list_keys(std::nullopt)).size(), 2);

  const std::string stored = must(read_file(rig.database.location() + "-wal", 16 * MiB));
  EXPECT_TRUE(stored.find(hash_of_key(issued.key)) != std::string::npos);
  EXPECT_TRUE(stored.find(issued.key) == std::string::npos);
  EXPECT_TRUE(stored.find(rig.keys.admin_key) == std::string::npos);

  must(co_await rig.accounts().revoke_key(issued.record.id));
  for (const std::string& key : {issued.key, std::string(), hash_of_key(rig.keys.api_key)}) {
    EXPECT_THAT(co_await rig.accounts().authenticate(key), FailsWith(Code::unauthenticated, ""));
  }
  EXPECT_THAT(co_await rig.accounts().revoke_key(issued.record.id), FailsWith(Code::not_found, ""));
  EXPECT_THAT(co_await rig.accounts().create_key("none", ""), FailsWith(Code::not_found, "none"));
}

RIG_TEST(Create, GivesTheGuestItsIdentityAndCanBeFoundEveryWay) {
  const Sandbox sandbox = co_await rig.create(
      {.metadata = {{"k", "v"}}, .environment = {{"A", "1"}, {"E2B_SANDBOX_ID", "forged"}}});
  EXPECT_EQ(rig.node.starts.at(0).environment, (Environment{{"A", "1"},
                                                            {"E2B_SANDBOX", "true"},
                                                            {"E2B_SANDBOX_ID", sandbox.id.str()},
                                                            {"E2B_TEMPLATE_ID", "base"}}));
  EXPECT_EQ(sandbox.shape.memory_mib, 1024);
  co_await rig.create();

  const auto is_it = [&](const std::string& token) { return token == sandbox.access_token; };
  EXPECT_EQ(must(co_await rig.sandboxes().get(rig.project, sandbox.id)).metadata.at("k"), "v");
  EXPECT_EQ(must(co_await rig.sandboxes().find_by_id(sandbox.id)), sandbox);
  EXPECT_EQ(must(co_await rig.sandboxes().find_by_token(sandbox.access_token)), sandbox);
  EXPECT_EQ(must(co_await rig.sandboxes().find_by_token_that(is_it)), sandbox);

  must(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  EXPECT_FALSE(rig.node.held.contains(sandbox.id));
  const auto killed = FailsWith(Code::gone, "it was killed");
  EXPECT_THAT(co_await rig.sandboxes().find_by_id(sandbox.id), killed);
  EXPECT_THAT(co_await rig.sandboxes().find_by_token(sandbox.access_token), killed);
  EXPECT_THAT(co_await rig.sandboxes().connect(rig.project, sandbox.id, {1s}), killed);
  EXPECT_THAT(co_await rig.sandboxes().kill(rig.project, sandbox.id), killed);
  EXPECT_FALSE(co_await rig.sandboxes().find_by_token_that(is_it));
  EXPECT_EQ(co_await rig.story_of(sandbox.id),
            "created from the template base\nrunning\nending: it was killed\nended\n");
}

RIG_TEST(Create, KnowsTheBaseTemplateByEachOfItsNames) {
  for (const char* name : {"base", "base:default", "e2bdev/base"}) {
    EXPECT_EQ((co_await rig.create({name})).template_id.str(), "base");
  }
  EXPECT_THAT(co_await rig.try_create({"base:v2"}), FailsWith(Code::not_found, "base:v2"));
}

RIG_TEST(Create, RefusesBadInputBeforeTheNodeHearsOfIt) {
  const auto names = [](const char* field) { return FailsWith(Code::invalid_argument, field); };
  EXPECT_THAT(co_await rig.try_create({.timeout = -1s}), names("timeout"));
  EXPECT_THAT(co_await rig.try_create({.metadata = {{"", ""}}}), names("metadata"));
  EXPECT_THAT(co_await rig.try_create({.environment = {{"=", ""}}}), names("envVars"));
  EXPECT_THAT(co_await rig.try_create({.idempotency_key = "?"}), names("Idempotency-Key"));
  EXPECT_TRUE(rig.node.starts.empty());
}

RIG_TEST(Idempotency, ReplaysTheSameRequestAndRefusesAnother) {
  CreateSandbox request{.metadata = {{"a", "b"}}, .idempotency_key = "key"};
  const Sandbox first = co_await rig.create(request);
  co_await rig.stop();
  co_await rig.start();
  EXPECT_EQ(co_await rig.create(request), first);
  EXPECT_EQ(rig.node.starts.size(), 1);

  const Project other = must(co_await rig.accounts().create_project("other", std::nullopt));
  EXPECT_NE(must(co_await rig.sandboxes().create(other.id, request)).id, first.id);

  std::swap(request.metadata, request.environment);
  EXPECT_THAT(co_await rig.try_create(request), FailsWith(Code::conflict, "different request"));
}

RIG_TEST(Idempotency, AFailedCreateLeavesNothingAndFreesItsKey) {
  rig.node.start_failure = {Code::exhausted, "the node is full"};
  EXPECT_THAT(co_await rig.try_create({.idempotency_key = "key"}),
              FailsWith(Code::exhausted, "the node is full"));
  EXPECT_THAT(co_await rig.sandboxes().events(rig.project, rig.node.starts.at(0).id),
              FailsWith(Code::not_found, ""));
  rig.node.start_failure = {Code::not_found, "a file is missing"};
  EXPECT_THAT(co_await rig.try_create({.idempotency_key = "key"}), FailsWith(Code::internal, ""));

  rig.node.start_failure.reset();
  co_await rig.create({.idempotency_key = "key"});
  EXPECT_EQ(co_await rig.count(), 1);
}

RIG_TEST(Projects, AnothersSandboxLooksExactlyLikeAMissingOne) {
  const ProjectId other = must(co_await rig.accounts().create_project("other", std::nullopt)).id;
  const Sandbox live = co_await rig.create({.timeout = 60s});
  const Sandbox ended = co_await rig.create();
  must(co_await rig.sandboxes().kill(rig.project, ended.id));

  for (const SandboxId& id : {live.id, ended.id, SandboxId::generate()}) {
    const auto missing = FailsWith(Code::not_found, "sandbox " + id.str() + " was not found");
    EXPECT_THAT(co_await rig.sandboxes().get(other, id), missing);
    EXPECT_THAT(co_await rig.sandboxes().find(other, id), missing);
    EXPECT_THAT(co_await rig.sandboxes().events(other, id), missing);
    EXPECT_THAT(co_await rig.sandboxes().connect(other, id, {1h}), missing);
    EXPECT_THAT(co_await rig.sandboxes().set_timeout(other, id, 0s), missing);
    EXPECT_THAT(co_await rig.sandboxes().kill(other, id), missing);
  }
  EXPECT_TRUE(must(co_await rig.sandboxes().list(other, {})).sandboxes.empty());
  EXPECT_EQ(must(co_await rig.find(live)), live);
}

RIG_TEST(List, PagesShowEachSandboxOnceWhileOthersComeAndGo) {
  std::multiset<SandboxId> made;
  while (made.size() < 6) made.insert((co_await rig.create()).id);

  std::multiset<SandboxId> seen;
  ListSandboxes request{.limit = 2};
  size_t pages = 0;
  do {
    const SandboxPage page = must(co_await rig.sandboxes().list(rig.project, request));
    for (const auto& listed : page.sandboxes) seen.insert(listed.sandbox.id);
    must(co_await rig.sandboxes().kill(rig.project, page.sandboxes.back().sandbox.id));
    rig.now += 1s;
    co_await rig.create();
    request.page_token = page.next_token;
    ++pages;
  } while (!request.page_token.empty());
  EXPECT_EQ(seen, made);
  EXPECT_EQ(pages, 3);

  for (const char* token : {"x", "1", "1-", "-a", "1-a-b", "99999999999999999999-a"}) {
    EXPECT_THAT(co_await rig.sandboxes().list(rig.project, {.page_token = token}),
                FailsWith(Code::invalid_argument, "nextToken"));
  }
  EXPECT_THAT(co_await rig.sandboxes().list(rig.project, {.limit = 0}),
              FailsWith(Code::invalid_argument, "limit"));
}

RIG_TEST(Connect, OnlyEverExtendsADeadline) {
  const SandboxId id = (co_await rig.create({.timeout = 60s})).id;
  EXPECT_EQ(must(co_await rig.sandboxes().connect(rig.project, id, {10s})).sandbox.deadline,
            rig.now + 60s);
  EXPECT_EQ(must(co_await rig.sandboxes().connect(rig.project, id, {90s})).sandbox.deadline,
            rig.now + 90s);
  must(co_await rig.sandboxes().set_timeout(rig.project, id, 5s));
  EXPECT_EQ(must(co_await rig.sandboxes().find_by_id(id)).deadline, rig.now + 5s);

  const SandboxId endless = (co_await rig.create()).id;
  EXPECT_FALSE(
      must(co_await rig.sandboxes().connect(rig.project, endless, {10s})).sandbox.deadline);
}

// Counts the syncs of the write-ahead logs that SQLite opens while it lives.
class SyncCounter {
 public:
  SyncCounter() : counting_(*sqlite3_vfs_find(nullptr)) {
    real_ = sqlite3_vfs_find(nullptr);
    counting_.zName = "counting";
    counting_.xOpen = &open;
    sqlite3_vfs_register(&counting_, 1);
  }
  SyncCounter(const SyncCounter&) = delete;
  SyncCounter& operator=(const SyncCounter&) = delete;
  ~SyncCounter() {
    sqlite3_vfs_unregister(&counting_);
    sqlite3_vfs_register(real_, 1);
  }

  static int take() { return count_.exchange(0); }

 private:
  static int open(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* out) {
    const int status = real_->xOpen(real_, name, file, flags, out);
    if (status != SQLITE_OK || (flags & SQLITE_OPEN_WAL) == 0) return status;
    real_methods_ = file->pMethods;
    methods_ = *real_methods_;
    methods_.xSync = [](sqlite3_file* synced, int how) {
      ++count_;
      return real_methods_->xSync(synced, how);
    };
    file->pMethods = &methods_;
    return status;
  }

  sqlite3_vfs counting_;
  static inline sqlite3_vfs* real_;
  static inline const sqlite3_io_methods* real_methods_;
  static inline sqlite3_io_methods methods_;
  static inline std::atomic<int> count_;
};

SQLITE_RIG_TEST(Durability, EachAcknowledgedChangeIsSyncedAndNothingElseIs) {
  static const SyncCounter syncs;
  co_await rig.stop();
  co_await rig.start();
  co_await rig.create();  // The first write also syncs the new log's header.

  SyncCounter::take();
  const SandboxId id = (co_await rig.create({.timeout = 60s, .idempotency_key = "key"})).id;
  EXPECT_EQ(SyncCounter::take(), 2);  // The wish, and that it runs.

  const size_t written = must(read_file(rig.database.location() + "-wal", 16 * MiB)).size();
  must(co_await rig.sandboxes().connect(rig.project, id, {10s}));
  co_await rig.two_sweeps();
  EXPECT_EQ(SyncCounter::take(), 0);
  EXPECT_EQ(must(read_file(rig.database.location() + "-wal", 16 * MiB)).size(), written);

  must(co_await rig.sandboxes().connect(rig.project, id, {90s}));
  EXPECT_EQ(SyncCounter::take(), 1);
  must(co_await rig.sandboxes().kill(rig.project, id));
  EXPECT_EQ(SyncCounter::take(), 1);
  EXPECT_THAT(co_await rig.story_of(id), HasSubstr("deadline set to"));
}

}  // namespace
}  // namespace airlock::control

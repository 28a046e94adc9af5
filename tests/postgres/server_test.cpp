// What a database that others share, and that can be out of reach, adds to the contract.

#include <atomic>
#include <future>
#include <thread>

#include "database/database.h"
#include "database/migrations.h"
#include "postgres/administrator.h"
#include "support/async_test.h"

namespace airlock::database {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr auto synced = Durability::survives_power_loss;
constexpr PostgresLimits hasty{.connect = 2s, .statement = 2s};

// The table `log`, and replicas that write to it.
struct Shared {
  Shared() { must(own->run_script("CREATE TABLE log (number BIGINT PRIMARY KEY, line TEXT)")); }

  std::unique_ptr<Connection> connect(const PostgresLimits& limits = hasty) const {
    return must(open_postgres(database.location(), limits));
  }
  std::unique_ptr<Database> replica(const PostgresLimits& limits = {}) const {
    std::vector<std::unique_ptr<Connection>> readers;
    while (readers.size() < 2) readers.push_back(connect(limits));
    return std::make_unique<Database>(connect(limits), std::move(readers));
  }

  TestDatabase database;
  std::unique_ptr<Connection> own = database.connect();
};

Result<int64_t> count(Connection& db) {
  TRY_LET(rows, db.query("SELECT COUNT(*) FROM log", {}));
  return rows[0].integer(0);
}

Result<void> append(Connection& db) {
  TRY_LET(rows, db.query("SELECT MAX(number) FROM log", {}));
  return db.execute("INSERT INTO log (number) VALUES ($1)", {rows[0].integer(0) + 1});
}

// Starts them in order, and waits for all.
Task<void> at_once(size_t how_many, std::function<Task<void>(size_t)> each) {
  size_t left = how_many;
  const auto one = [&](size_t at) -> Task<void> {
    co_await each(at);
    --left;
  };
  for (size_t at = 0; at < how_many; ++at) spawn(co_await this_executor, one(at));
  while (left > 0) co_await sleep_for(1ms);
}

TEST(Url, NoMessageShowsAnyPartOfAPassword) {
  for (const std::string url :
       {"postgresql://u:canary@127.0.0.1:1/db", "postgres://u@127.0.0.1:1/db?password=canary",
        "postgresql://u:canary%zz@127.0.0.1:1/db", "postgresql://u:canary/canary@127.0.0.1:1/db",
        "postgresql://u:canary@canary@127.0.0.1:1/db", "postgresql://u:canary@[::1/db",
        "postgresql://127.0.0.1:1/db?password=a&canary"}) {
    const auto opened = run_loop(Database::open(url));
    ASSERT_FALSE(opened) << url;
    EXPECT_THAT(opened.error().message, Not(HasSubstr("canary")));
  }
  EXPECT_THAT(run_loop(Database::open(std::string(TestDatabase::server()) + "?password=canary")),
              FailsWith(Code::unavailable, "password authentication failed"));
}

TEST(Url, ADatabaseThatCannotHoldAllTextIsRefused) {
  order("CREATE DATABASE latin ENCODING LATIN1 LOCALE_PROVIDER libc TEMPLATE template0");
  EXPECT_THAT(run_loop(Database::open(std::string(TestDatabase::server()) + "?dbname=latin")),
              FailsWith(Code::unsupported, "must be UTF8"));
}

TEST(Replicas, MayAllMigrateAtOnce) {
  const TestDatabase database;
  std::vector<std::future<Result<void>>> all(6);
  for (auto& each : all) {
    each = std::async(std::launch::async, [&] { return migrate(*database.connect(), schema()); });
  }
  for (auto& each : all) must(each.get());
  EXPECT_EQ(must(database.connect()->query("SELECT 1 FROM migrations", {})).size(),
            schema().size());
}

ASYNC_TEST(Replicas, ThatFightOverOneCounterLoseNoWrite) {
  const Shared shared;
  std::vector<std::unique_ptr<Database>> replicas(6);
  for (auto& each : replicas) each = shared.replica();
  std::atomic<int> runs = 0;
  co_await at_once(600, [&](size_t at) -> Task<void> {
    EXPECT_TRUE(co_await replicas[at % 6]->write_unsynced([&](Connection& db) {
      ++runs;
      return append(db);
    }));
  });
  EXPECT_EQ(must(count(*shared.own)), 600);
  EXPECT_GT(runs, 600);
}

ASYNC_TEST(Replicas, ALongWriteIsNotStarvedByShortOnes) {
  const Shared shared;
  const auto slow = shared.replica();
  const auto quick = shared.replica();
  const auto pester = [&]() -> Task<void> {
    for (;;) must(co_await quick->write_unsynced(&append));
  };
  const auto outcome = co_await unless(pester(), slow->write([](Connection& db) -> Result<void> {
    TRY(count(db));
    std::this_thread::sleep_for(100ms);
    return append(db);
  }));
  must(outcome.value());
}

ASYNC_TEST(Replicas, ADeadlockIsOnlyADelay) {
  const Shared shared;
  must(shared.own->run_script("INSERT INTO log VALUES (0, ''), (1, '')"));
  const std::array replicas = {shared.replica(), shared.replica()};
  std::atomic<int> first_locks = 0;
  co_await at_once(2, [&](size_t at) -> Task<void> {
    EXPECT_TRUE(co_await replicas.at(at)->write([&](Connection& db) -> Result<void> {
      constexpr auto sql = "UPDATE log SET line = line || 'x' WHERE number = $1";
      TRY(db.query(sql, {static_cast<int64_t>(at)}));
      for (++first_locks; first_locks < 2;) std::this_thread::sleep_for(1ms);
      return db.execute(sql, {static_cast<int64_t>(1 - at)});
    }));
  });
  EXPECT_EQ(must(shared.own->query("SELECT 1 FROM log WHERE line = 'xx'", {})).size(), 2);
}

ASYNC_TEST(Replicas, OneThatIsFrozenHoldsNoLockForLong) {
  const Shared shared;
  const auto frozen = shared.connect({.idle = 500ms});
  must(frozen->begin_write(synced));
  must(append(*frozen));
  must(count(*frozen));
  const auto other = shared.replica(hasty);
  must(co_await other->write(&append));
  EXPECT_THAT(frozen->commit(), FailsWith(Code::unavailable, ""));
  EXPECT_EQ(must(count(*frozen)), 1);
}

ASYNC_TEST(Jobs, WritesKeepTheirOrder) {
  const Shared shared;
  const auto replica = shared.replica();
  co_await at_once(200, [&](size_t at) -> Task<void> {
    EXPECT_TRUE(co_await replica->write_unsynced([at](Connection& db) {
      EXPECT_EQ(count(db), at);
      return append(db);
    }));
  });
}

ASYNC_TEST(Jobs, AReadSeesOneMomentWaitsForNoWriteAndChangesNothing) {
  const Shared shared;
  const auto replica = shared.replica();
  std::promise<void> has_read;
  const auto write = [&]() -> Task<void> {
    must(co_await replica->write([&](Connection&) {
      has_read.get_future().wait();
      return ok();
    }));
  };
  const auto read = [&]() -> Task<void> {
    EXPECT_EQ(co_await replica->read([&](Connection& db) {
      EXPECT_EQ(count(db), 0);
      must(append(*shared.own));
      return count(db);
    }),
              0);
    has_read.set_value();
  };
  co_await both(write(), read());
  EXPECT_THAT(co_await replica->read(&append), FailsWith(Code::internal, "read-only"));
}

ASYNC_TEST(Jobs, OnlyAnUnsyncedWriteSkipsTheWaitForTheDisk) {
  const Shared shared;
  order("ALTER ROLE airlock SET synchronous_commit = off");
  const OnExit undo([] { order("ALTER ROLE airlock RESET synchronous_commit"); });
  const auto replica = shared.replica();
  const auto setting = [](Connection& db) -> Result<std::string> {
    TRY_LET(rows, db.query("SHOW synchronous_commit", {}));
    return rows[0].text(0);
  };
  EXPECT_EQ(co_await replica->write_unsynced(setting), "off");
  EXPECT_EQ(co_await replica->write(setting), "on");
}

ASYNC_TEST(Jobs, OneWhoseStatementFailedIsNeverTakenForDone) {
  const Shared shared;
  const auto replica = shared.replica();
  must(co_await replica->write(&append));
  const auto outcome = co_await replica->write([](Connection& db) {
    std::ignore = append(db);
    std::ignore = db.query("INSERT INTO log VALUES (1, 'canary')", {});
    return ok();
  });
  EXPECT_THAT(outcome, FailsWith(Code::internal, "duplicate key"));
  EXPECT_EQ(co_await replica->read(&count), 1);
}

ASYNC_TEST(Jobs, ASlowStatementIsEndedAndTheNextRuns) {
  const Shared shared;
  const auto replica = shared.replica(hasty);
  const auto slow = [](Connection& db) { return db.execute("SELECT pg_sleep(600)", {}); };
  EXPECT_THAT(co_await replica->write(slow), FailsWith(Code::unavailable, ""));
  EXPECT_TRUE(co_await replica->write(&append));
}

ASYNC_TEST(Jobs, MayBeLargeAndUseAnyNumberOfStatements) {
  const Shared shared;
  const auto replica = shared.replica();
  must(co_await replica->write([](Connection& db) -> Result<void> {
    const std::string line(8 << 10, 'x');
    for (int64_t i = 0; i < 2500; ++i) {
      TRY(db.execute(fmt::format("INSERT INTO log VALUES ({}, $1) RETURNING line", i), {line}));
    }
    return ok();
  }));
  const auto prepared = [](Connection& db) {
    return db.query("SELECT 1 FROM pg_prepared_statements", {});
  };
  EXPECT_LT(must(co_await replica->write(prepared)).size(), 10);
  EXPECT_EQ(co_await replica->read(&count), 2500);
}

ASYNC_TEST(Jobs, TheLineHasABound) {
  const Shared shared;
  const auto replica = shared.replica();
  std::atomic<int> refused = 0;
  co_await at_once(10'050, [&](size_t /*at*/) -> Task<void> {
    const auto outcome = co_await replica->write([&](Connection&) -> Result<void> {
      while (refused < 50) std::this_thread::sleep_for(1ms);
      return fail(Code::conflict, "it ran");
    });
    if (outcome.error().code == Code::exhausted) ++refused;
  });
  EXPECT_EQ(refused, 50);
}

ASYNC_TEST(Outage, ARestartBetweenJobsGoesUnnoticed) {
  const Shared shared;
  const auto replica = shared.replica();
  int64_t written = 0;
  for (const char* how : {"stop", "kill", "kill"}) {
    must(co_await replica->write(&append));
    must(co_await replica->read(&count));
    order(how);
    order("start");
    EXPECT_EQ(co_await replica->read(&count), ++written);
  }
}

ASYNC_TEST(Outage, JobsFailWhileItLastsAndWorkAsSoonAsItEnds) {
  const Shared shared;
  const auto replica = shared.replica();
  must(co_await replica->write(&append));
  order("kill");
  EXPECT_THAT(co_await replica->write(&append), FailsWith(Code::unavailable, "refused"));
  EXPECT_THAT(co_await replica->read(&count), FailsWith(Code::unavailable, "refused"));
  order("start");
  EXPECT_TRUE(co_await replica->write(&append));
  EXPECT_EQ(co_await replica->read(&count), 2);
}

ASYNC_TEST(Outage, AFrozenServerCostsALineOfJobsOneWaitAndRunsNoneOfThemLater) {
  const Shared shared;
  const auto replica = shared.replica(hasty);
  must(co_await replica->read(&count));
  must(co_await replica->write(&append));
  const auto wipe = [](Connection& db) { return db.execute("DELETE FROM log", {}); };
  order("freeze");
  // First with the sessions that were kept, and then with none.
  for (int round = 0; round < 2; ++round) {
    const Deadline soon = patient_deadline(10s);
    co_await at_once(50, [&](size_t /*at*/) -> Task<void> {
      EXPECT_THAT(co_await replica->write(wipe), FailsWith(Code::unavailable, ""));
      EXPECT_THAT(co_await replica->read(&count), FailsWith(Code::unavailable, ""));
    });
    EXPECT_LT(steady_now(), soon);
  }
  order("thaw");
  co_await sleep_for(200ms);
  EXPECT_EQ(co_await replica->write(&count), 1);
}

ASYNC_TEST(Outage, ACommitThatWasNotAnsweredIsNotRepeated) {
  const Shared shared;
  const auto replica = shared.replica({.statement = 2s, .idle = 60s});
  int runs = 0;
  const auto outcome = co_await replica->write([&](Connection& db) {
    auto appended = append(db);
    if (++runs == 1) order("freeze");
    return appended;
  });
  order("thaw");
  EXPECT_THAT(outcome, FailsWith(Code::unavailable, "did not answer"));
  EXPECT_EQ(runs, 1);
  EXPECT_LE(must(co_await replica->read(&count)), 1);
}

ASYNC_TEST(Outage, ATransactionThatLosesItsSessionDoesNotGoOnInAnother) {
  const Shared shared;
  const auto replica = shared.replica();
  const auto outcome = co_await replica->write([](Connection& db) -> Result<void> {
    TRY(append(db));
    TRY(count(db));
    order("stop");
    order("start");
    std::ignore = count(db);
    return append(db);
  });
  EXPECT_THAT(outcome, FailsWith(Code::unavailable, ""));
  EXPECT_EQ(co_await replica->read(&count), 0);
}

ASYNC_TEST(Outage, AServerThatTakesNoMoreWritesCountsAsOne) {
  const Shared shared;
  const auto replica = shared.replica();
  must(co_await replica->write(
      [](Connection& db) { return db.execute("SET default_transaction_read_only = on", {}); }));
  EXPECT_THAT(co_await replica->write(&append), FailsWith(Code::unavailable, "read-only"));
  EXPECT_TRUE(co_await replica->write(&append));
}

}  // namespace
}  // namespace airlock::database

#include "database/database.h"

#include <mutex>
#include <random>
#include <thread>

#include "database/migrations.h"
#include "database/postgres.h"
#include "database/sqlite.h"

namespace airlock::database {
namespace {

using Job = std::function<Result<void>(Connection&)>;
using Connections = std::vector<std::unique_ptr<Connection>>;

constexpr size_t postgres_readers = 4;
constexpr long max_waiting_jobs = 10'000;
constexpr auto longest_wait_in_line = 30s;
// After so many lost races a write runs alone, so that short writes cannot starve a long one.
constexpr int tries_among_others = 6;
constexpr int max_tries = tries_among_others + 2;

Result<void> attempt(Connection& db, std::optional<Durability> writing, int tries, const Job& job) {
  TRY(!writing                      ? db.begin_read()
      : tries <= tries_among_others ? db.begin_write(*writing)
                                    : db.begin_alone(PostgresLimits().statement));
  const OnExit undo([&] { db.roll_back(); });
  TRY(job(db));
  return db.commit();
}

void step_aside(int tries) {
  thread_local std::minstd_rand chance(std::random_device{}());
  std::this_thread::sleep_for(1us * (chance() % (500U << tries)));
}

Result<void> see_through(Connection& db, std::optional<Durability> writing, const Job& job) {
  for (int tries = 1;; ++tries) {
    auto outcome = attempt(db, writing, tries, job);
    if (outcome || tries == max_tries) return outcome;
    if (db.setback() == Setback::lost_race) {
      step_aside(tries);
    } else if (outcome.error().code != Code::no_space || !db.free_reserve()) {
      return outcome;
    }
  }
}

Result<std::shared_ptr<Database>> open_now(const std::string& location) {
  const bool is_server = is_postgres_url(location);
  TRY_LET(writer, is_server ? open_postgres(location) : open_sqlite(location));
  TRY(migrate(*writer, schema()));
  Connections readers;
  while (is_server && readers.size() < postgres_readers) {
    TRY_LET(reader, open_postgres(location));
    readers.push_back(std::move(reader));
  }
  return std::make_shared<Database>(std::move(writer), std::move(readers));
}

}  // namespace

// A line of jobs, and the connections that serve it, each with a thread.
class Database::Lane {
 public:
  explicit Lane(Connections connections) : idle_(std::move(connections)), threads_(idle_.size()) {}

  void seal_with(const std::shared_ptr<const Sealer>& sealer) {
    const std::lock_guard lock(mutex_);
    for (const auto& connection : idle_) connection->sealer = sealer;
  }

  Task<Result<void>> run(Job work, Deadline give_up) {
    const auto ticket = tickets_;
    co_return co_await threads_.run([&, came = steady_now()]() -> Result<void> {
      if (steady_now() > give_up) return too_busy();
      TRY_LET(connection, borrow(came));
      Result<void> outcome;
      const OnExit done([&] { give_back(std::move(connection), outcome); });
      outcome = work(*connection);
      return outcome;
    });
  }

  bool is_full() const { return tickets_.use_count() > max_waiting_jobs; }

  static Failure too_busy() { return fail(Code::exhausted, "the database has too much to do"); }

 private:
  // Those that waited behind the job that met an outage do not each wait for it again.
  Result<std::unique_ptr<Connection>> borrow(Deadline came) {
    const std::lock_guard lock(mutex_);
    if (came < outage_met_) return Failure(outage_);
    auto connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void give_back(std::unique_ptr<Connection> connection, const Result<void>& outcome) {
    const std::lock_guard lock(mutex_);
    if (!outcome && connection->setback() == Setback::outage) {
      outage_ = {Code::unavailable, outcome.error().message};
      outage_met_ = steady_now();
    }
    idle_.push_back(std::move(connection));
  }

  // Each job holds a copy. Unlike a count of ours, it may outlast the lane.
  const std::shared_ptr<const int> tickets_ = std::make_shared<int>();
  std::mutex mutex_;
  Connections idle_;
  Error outage_;
  Deadline outage_met_ = Deadline::min();
  Workers threads_;
};

Task<Result<std::shared_ptr<Database>>> Database::open(std::string location) {
  auto opened = co_await offload([&] { return open_now(location); });
  if (opened) co_return opened;
  co_return wrap(opened.error(), "open the database {}",
                 is_postgres_url(location) ? without_secrets(location) : location);
}

Database::Database(std::unique_ptr<Connection> writer, Connections readers) {
  Connections writers;
  writers.push_back(std::move(writer));
  writes_ = std::make_unique<Lane>(std::move(writers));
  if (!readers.empty()) reads_ = std::make_unique<Lane>(std::move(readers));
}

Database::~Database() = default;

Task<Result<void>> Database::scrub() { return writes_->run(&Connection::scrub, Deadline::max()); }

void Database::seal_with(const std::shared_ptr<const Sealer>& sealer) {
  writes_->seal_with(sealer);
  if (reads_) reads_->seal_with(sealer);
}

Task<Result<void>> Database::run(std::optional<Durability> writing, Job job) {
  const auto work = [&](Connection& db) { return see_through(db, writing, job); };
  // A file is as slow as the disk beneath it, and nobody else could take the work.
  if (!reads_) co_return co_await writes_->run(work, Deadline::max());
  Lane& lane = writing ? *writes_ : *reads_;
  if (lane.is_full()) co_return Lane::too_busy();
  co_return co_await lane.run(work, patient_deadline(longest_wait_in_line));
}

}  // namespace airlock::database

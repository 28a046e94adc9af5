#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "base/on_exit.h"
#include "base/workers.h"
#include "database/connection.h"

namespace airlock::database {

// Connections on threads of their own. A job takes a Connection and gives a Result. Each is one
// transaction, undone if the job fails. A job may be run more than once, so it changes nothing but
// the database.
//
// Writes run in the order in which they came. A read sees every write that has returned.
// After Code::unavailable, a write may or may not have happened.
class Database {
 public:
  // Opens an SQLite file or a postgresql:// URL, and brings its schema up to date.
  static Task<Result<std::shared_ptr<Database>>> open(std::string location);

  // Without `readers`, reads take their turn among the writes.
  explicit Database(std::unique_ptr<Connection> writer,
                    std::vector<std::unique_ptr<Connection>> readers = {});
  ~Database();

  template <class Job>
  auto read(Job job) {
    return transact(std::nullopt, std::move(job));
  }

  // For what a caller is told has happened: it is on the disk when this returns.
  template <class Job>
  auto write(Job job) {
    return transact(Durability::survives_power_loss, std::move(job));
  }

  // For what can be found out again: it survives the process, but perhaps not a loss of power.
  template <class Job>
  auto write_unsynced(Job job) {
    return transact(Durability::survives_process, std::move(job));
  }

  Task<Result<void>> scrub();

  // Before any job.
  void seal_with(const std::shared_ptr<const Sealer>& sealer);

 private:
  class Lane;

  template <class Job>
  Task<std::invoke_result_t<Job, Connection&>> transact(std::optional<Durability> writing,
                                                        Job job) {
    std::optional<std::invoke_result_t<Job, Connection&>> outcome;
    CO_TRY(co_await run(writing, [&](Connection& db) -> Result<void> {
      if (outcome.emplace(std::as_const(job)(db))) return ok();
      return Failure(outcome->error());
    }));
    co_return std::move(*outcome);
  }

  Task<Result<void>> run(std::optional<Durability> writing,
                         std::function<Result<void>(Connection&)> job);

  std::unique_ptr<Lane> writes_;
  std::unique_ptr<Lane> reads_;
};

}  // namespace airlock::database

#pragma once

#include <memory>
#include <string>
#include <type_traits>

#include "base/on_exit.h"
#include "base/workers.h"
#include "database/connection.h"

namespace airlock::database {

// A connection on a thread of its own. A job takes the Connection and gives a Result. Each is one
// transaction, undone if the job fails, and they run in the order in which they came.
class Database {
 public:
  // Opens an SQLite file, and brings its schema up to date.
  static Task<Result<std::shared_ptr<Database>>> open(std::string path);

  explicit Database(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}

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

  Task<Result<void>> scrub() {
    return thread_.run([this] { return connection_->scrub(); });
  }

  // Before any job.
  void seal_with(std::shared_ptr<const Sealer> sealer) { connection_->sealer = std::move(sealer); }

 private:
  template <class Job>
  auto transact(std::optional<Durability> writing, Job job) {
    return thread_.run([this, writing, job = std::move(job)] {
      auto outcome = attempt(writing, job);
      if (!outcome && outcome.error().code == Code::no_space && connection_->free_reserve()) {
        return attempt(writing, job);
      }
      return outcome;
    });
  }

  template <class Job>
  std::invoke_result_t<Job, Connection&> attempt(std::optional<Durability> writing,
                                                 const Job& job) {
    TRY(writing ? connection_->begin_write(*writing) : connection_->begin_read());
    const OnExit undo([this] { connection_->roll_back(); });
    auto outcome = job(*connection_);
    if (outcome) TRY(connection_->commit());
    return outcome;
  }

  std::unique_ptr<Connection> connection_;
  Workers thread_{1};
};

}  // namespace airlock::database

#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/condition.h"
#include "model/ids.h"

namespace airlock::database {
class Connection;
class Database;
}  // namespace airlock::database

namespace airlock::control {

// Keeps replicas off each other's work; database/replicas.h has the subjects. A replica that is
// taken for dead loses its claims without knowing, so what it commits must still be checked.
// A single machine has no replica id, and every claim is its own at no cost.
class Claims : public std::enable_shared_from_this<Claims> {
 public:
  // The claim is let go of when the last Hold on its subject is.
  using Hold = std::shared_ptr<const std::string>;

  Claims(Executor executor, std::shared_ptr<database::Database> database,
         std::optional<ReplicaId> replica)
      : executor_(std::move(executor)),
        database_(std::move(database)),
        replica_(std::move(replica)) {}

  // Takes nothing yet.
  Hold hold(std::string subject);

  // In a transaction, on the database's thread. Code::conflict if another replica has it.
  Result<void> take(database::Connection& db, const Hold& hold) const;
  Task<Result<void>> try_taking(Hold hold) const;
  // Code::unavailable if another replica still has it after a minute.
  Task<Result<void>> wait_for(Hold hold) const;

  // Lets go of no more: the replica's end does that.
  Task<void> stop();

 private:
  void let_go(const std::string& subject);
  static Task<void> release_all(std::shared_ptr<Claims> self);

  Executor executor_;
  std::shared_ptr<database::Database> database_;
  std::optional<ReplicaId> replica_;
  std::map<std::string, std::weak_ptr<const std::string>> held_;
  std::set<std::string> unwanted_;
  bool releasing_ = false;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

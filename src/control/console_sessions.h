#pragma once

#include <memory>

#include "base/task.h"
#include "control/options.h"
#include "model/console_session.h"

namespace airlock::database {
class Database;
}

namespace airlock::control {

// It keeps nothing in memory, so any replica can go on from where another has left off.
class ConsoleSessions {
 public:
  ConsoleSessions(std::shared_ptr<database::Database> database, Clock now)
      : database_(std::move(database)), now_(std::move(now)) {}

  // `key` is the caller's own: the project's, or the administrator's.
  Task<Result<ConsoleToken>> make_link(std::string key, std::string project) const;

  // These two give Code::unauthenticated for a token that is unknown, used up or expired.
  Task<Result<ConsoleToken>> sign_in(std::string link) const;
  Task<Result<ConsoleSession>> find(std::string token) const;

  Task<Result<void>> sign_out(std::string token) const;

 private:
  std::shared_ptr<database::Database> database_;
  Clock now_;
};

}  // namespace airlock::control

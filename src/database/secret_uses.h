#pragma once

#include "database/connection.h"
#include "model/secrets/log.h"

// Queries on the audit log of secrets, and on their rate limits. Call them inside a transaction.
namespace airlock::database {

// Gives it the next number. Nothing changes or removes an entry.
Result<void> add_to_secret_log(Connection& db, const SecretEvent& event);
Result<std::vector<SecretEvent>> read_secret_log(Connection& db, const SecretEventQuery& query);

// The uses of a secret under one of its limits, by one organization, project or sandbox.
struct Meter {
  SecretId secret;
  std::string rate;
  std::string counted;
};

struct Window {
  WallTime began_at;
  int64_t uses = 0;
};

Result<std::optional<Window>> read_window(Connection& db, const Meter& meter);
Result<void> write_window(Connection& db, const Meter& meter, const Window& window);

}  // namespace airlock::database

#pragma once

#include "database/connection.h"
#include "model/secrets/grants.h"

// The only two ways by which a value leaves the store. Each judges the use, counts it and logs it
// in the caller's transaction, and what it gives may be passed on only once that has committed. A
// refusal is logged too, so it is no failure.
namespace airlock::vault {

Result<egress::SecretAnswer> lend(database::Connection& db, const SandboxId& sandbox,
                                  const egress::SecretRequest& request, WallTime now);

struct Fill {
  SandboxId sandbox;
  std::string who;
  std::string name;
  std::string origin;  // As a browser writes it.
  Field field = Field::other;
};

// The password or the present code, or else the refusal.
Result<Result<std::string>> release(database::Connection& db, const Fill& fill, WallTime now);

}  // namespace airlock::vault

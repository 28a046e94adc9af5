#pragma once

#include <span>

#include "database/connection.h"

namespace airlock::database {

// The first is version 1. One that has been released is never changed: add another.
struct Migration {
  const char* name;
  const char* sql;
};

std::span<const Migration> schema();

// Applies those that the database lacks, all or none. A database that has more is refused with
// Code::unsupported, and left as it is.
Result<void> migrate(Connection& connection, std::span<const Migration> migrations);

// The same, in a transaction of the caller's.
Result<void> apply_migrations(Connection& connection, std::span<const Migration> migrations);

}  // namespace airlock::database

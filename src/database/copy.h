#pragma once

#include <string>
#include <vector>

#include "database/connection.h"

// Takes one machine's SQLite to PostgreSQL.
namespace airlock::database {

// Code::conflict if an Airlock is connected to it, or any of its tables has a row.
Result<void> check_unused(Connection& postgres);

struct Holdings {
  std::vector<std::string> objects;  // The keys that the object store must have.
  int64_t only_in_pool = 0;          // Sandboxes whose newest checkpoint is not uploaded.
  bool has_authority = false;        // That which guests trust is in the database.
};

// Neither of these changes the source, even if its schema is an older one.
Result<Holdings> read_holdings(Connection& sqlite);

// Copies every table, and gives the number of rows. All or none.
Result<int64_t> copy_database(Connection& sqlite, Connection& postgres);

}  // namespace airlock::database

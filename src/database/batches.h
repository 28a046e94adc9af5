#pragma once

#include "database/connection.h"

namespace airlock::database {

// The rows of `sql` followed by "IN (the keys)", in any order. A query for each key would cost a
// round trip for each.
Result<Rows> query_each(Connection& db, std::string_view sql, const std::vector<std::string>& keys);

}  // namespace airlock::database

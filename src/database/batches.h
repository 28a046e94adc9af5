#pragma once

#include "database/connection.h"

namespace airlock::database {

// The rows of `sql`, with the keys in place of its "IN (...)". A query for each key would cost a
// round trip for each. Rows are in order only among those of one key.
Result<Rows> query_each(Connection& db, std::string_view sql, const std::vector<std::string>& keys);

}  // namespace airlock::database

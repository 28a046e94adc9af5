#pragma once

#include <memory>
#include <string>

#include "database/connection.h"

namespace airlock::database {

// Makes the file if it is missing. Only its owner can read it.
Result<std::unique_ptr<Connection>> open_sqlite(const std::string& path);

}  // namespace airlock::database

#pragma once

#include <memory>
#include <string>

#include "database/connection.h"

namespace airlock::database {

// The `timeout_scale` setting stretches each.
struct PostgresLimits {
  Duration connect = 4s;
  // Longer than `idle`, so that a statement outlasts the locks of a replica that is frozen.
  Duration statement = 8s;
  // After which the server ends a transaction whose client says nothing.
  Duration idle = 4s;
};

bool is_postgres_url(std::string_view location);

// Only its hosts, ports and database: fit for a message.
std::string without_secrets(const std::string& url);

// It connects when it is first used, and again after it has lost the server.
Result<std::unique_ptr<Connection>> open_postgres(const std::string& url,
                                                  const PostgresLimits& limits = {});

}  // namespace airlock::database

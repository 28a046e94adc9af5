#pragma once

#include "database/connection.h"
#include "model/ids.h"

// Values that are stored encrypted under a project's key, or with no project the installation's.
namespace airlock::database {

using KeyHolder = std::optional<ProjectId>;

// A key that has been revoked is Code::forbidden, and one that is out of reach Code::unavailable.
inline bool means_key_is_away(const Error& error) {
  return error.code == Code::forbidden || error.code == Code::unavailable;
}

// It is called on the database's thread.
class Sealer {
 public:
  virtual ~Sealer() = default;

  virtual Result<void> check_open(const KeyHolder& holder) const = 0;
  // Gives printable ASCII.
  virtual Result<std::string> seal(const KeyHolder& holder, std::string_view plain,
                                   std::string_view context) const = 0;
  virtual Result<std::string> unseal(const KeyHolder& holder, std::string_view sealed,
                                     std::string_view context) const = 0;
};

Result<void> check_open(Connection& db, const KeyHolder& holder);

// `context` says what the value is, so that it cannot be passed off as another.
Result<std::string> sealed(Connection& db, const KeyHolder& holder, std::string_view plain,
                           std::string_view context);
// Text that was stored as it is comes back as it is.
Result<std::string> unsealed(Connection& db, std::string stored, std::string_view context);

Result<ProjectId> project_of(Connection& db, const SandboxId& sandbox);
Result<ProjectId> project_of(Connection& db, const BuildId& build);

}  // namespace airlock::database

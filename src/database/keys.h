#pragma once

#include "database/sealing.h"

// Queries on the keys of projects and of the installation. Call them inside a transaction.
namespace airlock::database {

struct WrappedKey {
  std::string wrapped;
  std::string wrapped_by;  // "local", "aws:alias/agents"
  bool disabled = false;   // By `airlock kms`, in a cluster.
};

// Also what its key is bound to when it is wrapped.
std::string scope_of(const KeyHolder& holder);

Result<std::optional<WrappedKey>> find_wrapped_key(Connection& db, const KeyHolder& holder);
Result<bool> has_wrapped_keys(Connection& db);
// Code::not_found if the project has been deleted.
Result<void> write_wrapped_key(Connection& db, const KeyHolder& holder, const WrappedKey& key);

Result<void> set_key_disabled(Connection& db, const ProjectId& project, bool disabled);

Result<std::vector<ProjectId>> list_revoked_projects(Connection& db);

// While it is revoked, its sandboxes have no rights, and no deadline or retention runs out.
Result<void> record_revoked(Connection& db, const ProjectId& project, WallTime now);
Result<void> record_enabled(Connection& db, const ProjectId& project, WallTime now);

}  // namespace airlock::database

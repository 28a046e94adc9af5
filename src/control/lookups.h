#pragma once

#include "database/connection.h"
#include "model/account.h"
#include "model/sandbox.h"

// Finding what a caller names, inside a transaction, with the errors that the caller is to see.
namespace airlock::control {

Failure missing(const SandboxId& id);
Failure ended(const Sandbox& sandbox);

Result<Sandbox> require_running(Sandbox sandbox);
Result<Sandbox> find_own(database::Connection& db, const ProjectId& project, const SandboxId& id);
Result<Sandbox> find_own_running(database::Connection& db, const ProjectId& project,
                                 const SandboxId& id);

Result<Project> require_project(database::Connection& db, const std::string& id_or_name);

}  // namespace airlock::control

#pragma once

#include "database/connection.h"
#include "model/account.h"
#include "model/sandbox.h"

// Finding what a caller names, inside a transaction, with the errors that the caller is to see.
namespace airlock::control {

Failure missing(const SandboxId& id);
Failure ended(const Sandbox& sandbox);
Failure paused(const Sandbox& sandbox);
Failure stopping();

// Live is running or paused, or on the way from one to the other.
Result<Sandbox> require_live(Sandbox sandbox);
Result<Sandbox> find_own(database::Connection& db, const ProjectId& project, const SandboxId& id);
Result<Sandbox> find_own_live(database::Connection& db, const ProjectId& project,
                              const SandboxId& id);

// To its caller, a node that has just been drained or lost is as one that is out of reach.
Result<void> require_open_node(database::Connection& db, const NodeId& id);

Result<Checkpoint> require_ready(database::Connection& db, const CheckpointId& id);
Result<Checkpoint> find_restorable(database::Connection& db, const Sandbox& sandbox,
                                   const CheckpointId& id);

// Without a namespace or the default tag, and in lower case: `e2bdev/base:default` is `base`.
std::string plain_template_name(std::string_view name);

Result<Project> require_project(database::Connection& db, const std::string& id_or_name);

}  // namespace airlock::control

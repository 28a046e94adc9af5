#pragma once

#include "database/connection.h"
#include "model/templates/template.h"

// What builds and snapshots hand on to sandboxes, and those to their forks.
namespace airlock::database {

// Gives the default if none was written.
Result<Setup> read_setup(Connection& db, const SandboxId& sandbox);
Result<void> write_setup(Connection& db, const SandboxId& sandbox, const Setup& setup);

// As they are kept in a column.
Result<std::string> sealed(Connection& db, const ProjectId& project, const Setup& setup);
Result<std::string> sealed(Connection& db, const ProjectId& project,
                           const Environment& environment);

// From a row of those two columns: the environment, then the setup.
Result<void> take_inheritance(Connection& db, const Result<Rows>& rows, Template& into);

}  // namespace airlock::database

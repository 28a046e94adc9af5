#include "control/lookups.h"

#include "database/accounts.h"
#include "database/sandboxes.h"

namespace airlock::control {

using database::Connection;

Failure missing(const SandboxId& id) {
  return fail(Code::not_found, "sandbox {} was not found", id.str());
}

Failure ended(const Sandbox& sandbox) {
  return fail(Code::gone, "sandbox {} has ended: {}", sandbox.id.str(), sandbox.end_reason);
}

Result<Sandbox> require_running(Sandbox sandbox) {
  if (sandbox.wanted == Wanted::gone) return ended(sandbox);
  if (!sandbox.is_running()) return missing(sandbox.id);
  return sandbox;
}

Result<Sandbox> find_own(Connection& db, const ProjectId& project, const SandboxId& id) {
  TRY_LET(sandbox, database::find_sandbox(db, id));
  if (!sandbox || sandbox->project != project) return missing(id);
  return std::move(*sandbox);
}

Result<Sandbox> find_own_running(Connection& db, const ProjectId& project, const SandboxId& id) {
  return find_own(db, project, id).and_then(require_running);
}

Result<Project> require_project(Connection& db, const std::string& id_or_name) {
  TRY_LET(project, database::find_project(db, id_or_name));
  if (!project) {
    return fail(Code::not_found, "project \"{}\" was not found", printable(id_or_name, 64));
  }
  return std::move(*project);
}

}  // namespace airlock::control

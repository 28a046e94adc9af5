#include "control/lookups.h"

#include <algorithm>

#include "database/accounts.h"
#include "database/checkpoints.h"
#include "database/nodes.h"
#include "database/sandboxes.h"
#include "model/templates/template.h"
#include "node/service.h"

namespace airlock::control {

using database::Connection;

Failure missing(const SandboxId& id) {
  return fail(Code::not_found, "sandbox {} was not found", id.str());
}

Failure ended(const Sandbox& sandbox) {
  return fail(Code::gone, "sandbox {} has ended: {}", sandbox.id.str(), sandbox.end_reason);
}

Failure paused(const Sandbox& sandbox) {
  return fail(Code::gone, "sandbox {} is paused, as {}: resume it first", sandbox.id.str(),
              sandbox.pause.reason);
}

Failure stopping() { return fail(Code::unavailable, "the server is stopping"); }

Result<Sandbox> require_live(Sandbox sandbox) {
  if (sandbox.wanted == Wanted::gone) return ended(sandbox);
  if (sandbox.state == SandboxState::starting) return missing(sandbox.id);
  return sandbox;
}

Result<Sandbox> find_own(Connection& db, const ProjectId& project, const SandboxId& id) {
  TRY_LET(sandbox, database::find_sandbox(db, id));
  if (!sandbox || sandbox->project != project || sandbox->companion_of) return missing(id);
  return std::move(*sandbox);
}

Result<Sandbox> find_own_live(Connection& db, const ProjectId& project, const SandboxId& id) {
  return find_own(db, project, id).and_then(require_live);
}

Result<void> require_open_node(database::Connection& db, const NodeId& id) {
  TRY_LET(is_open, database::takes_sandboxes(db, id));
  if (is_open) return ok();
  return fail(Code::unavailable, "node {} (it is draining or lost){}", id.str(),
              node::out_of_reach);
}

Result<Checkpoint> find_restorable(Connection& db, const Sandbox& sandbox, const CheckpointId& id) {
  TRY_LET(all, database::list_restorable(db, sandbox));
  const auto found = std::ranges::find(all, id, &Checkpoint::id);
  if (found != all.end()) return *found;
  return fail(Code::not_found,
              "sandbox {} has no checkpoint {}: it is another's, or was deleted or thinned out",
              sandbox.id.str(), id.str());
}

Result<Checkpoint> require_ready(Connection& db, const CheckpointId& id) {
  TRY_LET(checkpoint, database::find_checkpoint(db, id));
  if (checkpoint && checkpoint->state == CheckpointState::ready) return *checkpoint;
  return fail(Code::not_found, "checkpoint {} has been deleted", id.str());
}

std::string plain_template_name(std::string_view name) {
  const auto [plain, tag] = TemplateName::split(name);
  return tag && tag != default_tag ? plain + ":" + *tag : plain;
}

Result<Project> require_project(Connection& db, const std::string& id_or_name) {
  TRY_LET(project, database::find_project(db, id_or_name));
  if (!project) {
    return fail(Code::not_found, "project \"{}\" was not found", printable(id_or_name, 64));
  }
  return std::move(*project);
}

}  // namespace airlock::control

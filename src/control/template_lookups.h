#pragma once

#include "control/parts.h"
#include "model/templates/build.h"

// Finding the template that a caller names. A project's own templates and snapshots come before the
// built-in ones, so that a release that adds one takes no name away.
namespace airlock::control {

// In its own size, with no checkpoint yet unless it is a snapshot, and with no user if its build
// named none. Sizes::provide() makes it fit for a sandbox.
Task<Result<Template>> resolve_template(const Parts& parts, ProjectId project, std::string name);

// Not before it has a tag: a build that has failed or not ended leaves the built-in one in place.
Result<bool> hides_built_in(database::Connection& db, const TemplateRecord& record);

Result<TemplateRecord> require_template(database::Connection& db, const ProjectId& project,
                                        const std::string& name);

// The build that has the tag, or whose id that is.
Result<Build> require_tagged(database::Connection& db, const TemplateRecord& record,
                             const std::string& tag);

Result<void> check_room_for_tags(database::Connection& db, const TemplateRecord& record,
                                 const std::vector<std::string>& tags);

}  // namespace airlock::control

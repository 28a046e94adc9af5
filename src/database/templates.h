#pragma once

#include "database/sandboxes.h"
#include "model/templates/build.h"

// Queries on a project's own templates and their tags. Call them inside a transaction.
namespace airlock::database {

Result<std::optional<TemplateRecord>> find_template(Connection& db, const ProjectId& project,
                                                    const std::string& id_or_name);

// Newest first.
Result<std::vector<TemplateRecord>> list_templates(Connection& db, const ProjectId& project,
                                                   const std::optional<Position>& after,
                                                   size_t limit);

Result<void> insert_template(Connection& db, const TemplateRecord& record);
Result<void> count_spawn(Connection& db, const TemplateId& id, WallTime now);

// With its builds. Sandboxes keep the checkpoints that they were made from.
Result<void> erase_template(Connection& db, const TemplateId& id);

// By name.
Result<std::vector<Tag>> list_tags(Connection& db, const TemplateId& id);
Result<std::optional<Tag>> find_tag(Connection& db, const TemplateId& id, const std::string& name);

// After either, call release_untagged().
Result<void> write_tag(Connection& db, const TemplateId& id, const Tag& tag);
Result<void> erase_tag(Connection& db, const TemplateId& id, const std::string& name);

// Finished builds that have no tag let go of their checkpoints, and all but the newest are erased.
Result<void> release_untagged(Connection& db, const TemplateId& id);

}  // namespace airlock::database

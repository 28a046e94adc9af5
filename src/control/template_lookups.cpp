#include "control/template_lookups.h"

#include <algorithm>
#include <set>

#include "database/builds.h"
#include "database/snapshots.h"
#include "database/templates.h"

namespace airlock::control {
namespace {

using database::Connection;

Result<std::optional<Template>> find_own_template(Connection& db, const ProjectId& project,
                                                  const std::string& name, const std::string& tag,
                                                  bool is_built_in) {
  TRY_LET(record, database::find_template(db, project, name));
  if (record) {
    TRY_LET(counts, is_built_in ? hides_built_in(db, *record) : true);
    if (!counts) return std::nullopt;
    TRY_LET(build, require_tagged(db, *record, tag));
    Template found{.id = record->id,
                   .shape = build.shape,
                   .kind = Template::Kind::built,
                   .name = record->name,
                   .largest = build.largest,
                   .build = build.id};
    TRY(database::read_inheritance(db, build.id, found));
    return found;
  }
  TRY_LET(snapshot, database::find_snapshot(db, project, name));
  if (!snapshot || tag != default_tag) return std::nullopt;
  Template found{.id = snapshot->id,
                 .shape = snapshot->shape,
                 .kind = Template::Kind::snapshot,
                 .checkpoint = snapshot->checkpoint};
  TRY(database::read_inheritance(db, snapshot->id, found));
  return found;
}

}  // namespace

Task<Result<Template>> resolve_template(const Parts& parts, ProjectId project, std::string name) {
  CO_TRY_LET(status, co_await parts.fleet.status());
  if (status.unready) co_return fail(Code::unavailable, "{}", *status.unready);
  auto templates = built_in_templates(status.backend.backend);
  const auto named = TemplateName::split(name);
  const std::string tag = named.tag.value_or(std::string(default_tag));
  const auto is_named = [&](const Template& known) {
    return known.name == named.name || known.id.str() == named.name;
  };
  if (named.name != base_template) {
    CO_TRY_LET(own, co_await parts.database->read([&](Connection& db) {
      return find_own_template(db, project, named.name, tag,
                               std::ranges::any_of(templates, is_named));
    }));
    if (own) co_return std::move(*own);
  }
  std::vector<std::string> names;
  for (Template& known : templates) {
    if (is_named(known) && tag == default_tag) co_return std::move(known);
    names.push_back(known.name);
  }
  co_return fail(Code::not_found, "template \"{}\" was not found; built in there is: {}",
                 printable(name, 64), join(names, ", "));
}

Result<bool> hides_built_in(Connection& db, const TemplateRecord& record) {
  TRY_LET(tags, database::list_tags(db, record.id));
  return !tags.empty();
}

Result<TemplateRecord> require_template(Connection& db, const ProjectId& project,
                                        const std::string& name) {
  TRY_LET(record, database::find_template(db, project, name));
  if (record) return std::move(*record);
  if (is_built_in(name)) return fail(Code::forbidden, "the template {} is built in", name);
  return fail(Code::not_found, "template \"{}\" was not found", printable(name, 64));
}

Result<Build> require_tagged(Connection& db, const TemplateRecord& record, const std::string& tag) {
  TRY_LET(tagged, database::find_tag(db, record.id, tag));
  if (const auto id = tagged ? tagged->build : parse_uuid(tag)) {
    TRY_LET(build, database::find_build(db, *id));
    if (build && build->template_id == record.id && build->status == BuildStatus::ready &&
        build->disk) {
      return std::move(*build);
    }
  }
  TRY_LET(tags, database::list_tags(db, record.id));
  std::vector<std::string> names;
  names.reserve(tags.size());
  for (const Tag& each : tags) names.push_back(each.name);
  return fail(Code::not_found, "template {} has no ready build with the tag \"{}\"{}{}",
              record.name, printable(tag, 64),
              names.empty() ? "" : "; it has: ", printable(join(names, ", ")));
}

Result<void> check_room_for_tags(Connection& db, const TemplateRecord& record,
                                 const std::vector<std::string>& tags) {
  TRY_LET(present, database::list_tags(db, record.id));
  std::set<std::string> all(tags.begin(), tags.end());
  for (const Tag& each : present) all.insert(each.name);
  if (all.size() <= max_tags_per_template) return ok();
  return fail(Code::too_large, "template {} can have {} tags at most: remove some first",
              record.name, max_tags_per_template);
}

}  // namespace airlock::control

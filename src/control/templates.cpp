#include "control/templates.h"

#include <algorithm>

#include "base/digest.h"
#include "control/build/jobs.h"
#include "control/paging.h"
#include "control/template_lookups.h"
#include "database/builds.h"
#include "database/templates.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr size_t max_listed_builds = 2 * max_tags_per_template;

void show_present_tags(Build& build, const std::vector<Tag>& tags) {
  if (!build.finished_at) return;
  build.tags.clear();
  for (const Tag& tag : tags) {
    if (tag.build == build.id) build.tags.push_back(tag.name);
  }
}

Result<TemplateView> view_of(Connection& db, TemplateRecord record) {
  TRY_LET(tags, database::list_tags(db, record.id));
  TRY_LET(newest, database::list_builds(db, record.id, 1));
  TemplateView view{.record = std::move(record), .tags = std::move(tags)};
  if (!newest.empty()) view.newest_build = newest.front();
  if (const auto tag = std::ranges::find(view.tags, default_tag, &Tag::name);
      tag != view.tags.end()) {
    TRY_LET(build, database::find_build(db, tag->build));
    view.default_build = std::move(build);
  }
  return view;
}

// Clients expect every template to have a build.
TemplateView view_of(const ProjectId& project, const Template& source) {
  const Build build{.id = *BuildId::parse(to_hex(sha256(source.id.str())).substr(0, 32)),
                    .template_id = source.id,
                    .status = BuildStatus::ready,
                    .shape = source.shape,
                    .largest = source.largest,
                    .tags = {std::string(default_tag)}};
  return {{.id = source.id, .project = project, .name = source.name, .builds = 1},
          source.kind,
          {{std::string(default_tag), build.id}},
          build,
          build};
}

Result<std::vector<std::string>> parse_tags(std::vector<std::string> tags) {
  if (tags.empty() || tags.size() > max_tags_per_template) {
    return fail(Code::invalid_argument, "tags must name from 1 to {}", max_tags_per_template);
  }
  for (auto& text : tags) {
    TRY_LET(tag, parse_tag("tags", text));
    text = tag;
  }
  return tags;
}

}  // namespace

Task<Result<TemplateView>> Templates::describe(ProjectId project, std::string name) {
  const auto named = TemplateName::split(name);
  CO_TRY_LET(
      own,
      co_await parts_.database->read([&](Connection& db) -> Result<std::optional<TemplateView>> {
        TRY_LET(record, database::find_template(db, project, named.name));
        if (!record) return std::nullopt;
        TRY_LET(counts, is_built_in(named.name) ? hides_built_in(db, *record) : true);
        if (!counts) return std::nullopt;
        if (named.tag) TRY(require_tagged(db, *record, *named.tag));
        return view_of(db, *record);
      }));
  if (own) co_return std::move(*own);
  CO_TRY_LET(other, co_await resolve_template(parts_, project, name));
  co_return view_of(project, other);
}

Task<Result<std::vector<TemplateView>>> Templates::built_in(ProjectId project) {
  CO_TRY_LET(status, co_await parts_.fleet.status());
  std::vector<TemplateView> views;
  if (status.unready) co_return views;
  for (const Template& each : built_in_templates(status.backend.backend)) {
    CO_TRY_LET(view, co_await describe(project, each.name));
    if (view.kind == Template::Kind::built_in) views.push_back(std::move(view));
  }
  co_return views;
}

Task<Result<TemplatePage>> Templates::list(ProjectId project, size_t limit,
                                           std::string page_token) {
  CO_TRY_LET(after, parse_page(limit, page_token));
  CO_TRY_LET(views, co_await parts_.database->read(
                        [&](Connection& db) -> Result<std::vector<TemplateView>> {
                          TRY_LET(records, database::list_templates(db, project, after, limit + 1));
                          std::vector<TemplateView> own;
                          for (auto& record : records) {
                            TRY_LET(view, view_of(db, std::move(record)));
                            own.push_back(std::move(view));
                          }
                          return own;
                        }));
  // They are as old as can be, and so come last in the same order.
  CO_TRY_LET(others, co_await built_in(project));
  std::ranges::sort(others, std::greater(), [](const auto& view) { return view.record.id; });
  for (auto& view : others) {
    if (!after || after->time > WallTime() || view.record.id.str() < after->id)
      views.push_back(std::move(view));
  }
  if (views.size() <= limit) co_return TemplatePage{std::move(views)};
  views.erase(views.begin() + static_cast<ptrdiff_t>(limit), views.end());
  auto token = control::page_token({views.back().record.created_at, views.back().record.id.str()});
  co_return TemplatePage{std::move(views), std::move(token)};
}

Task<Result<std::vector<Build>>> Templates::list_builds(ProjectId project, std::string name) {
  CO_TRY_LET(view, co_await describe(project, name));
  if (view.kind != Template::Kind::built) co_return std::vector{*view.default_build};
  CO_TRY_LET(builds, co_await parts_.database->read([&](Connection& db) {
    return database::list_builds(db, view.record.id, max_listed_builds);
  }));
  for (Build& build : builds) show_present_tags(build, view.tags);
  co_return std::move(builds);
}

Task<Result<Build>> Templates::assign_tags(ProjectId project, std::string target,
                                           std::vector<std::string> tags) {
  CO_TRY_LET(named, TemplateName::parse("target", target));
  CO_TRY_LET(names, parse_tags(std::move(tags)));
  co_return co_await parts_.database->write(
      [&, now = parts_.options.now()](Connection& db) -> Result<Build> {
        TRY_LET(record, require_template(db, project, named.name));
        TRY_LET(build, require_tagged(db, record, named.tag.value_or(std::string(default_tag))));
        TRY(check_room_for_tags(db, record, names));
        for (const auto& name : names)
          TRY(database::write_tag(db, record.id, {name, build.id, now}));
        TRY(database::release_untagged(db, record.id));
        build.tags = names;
        return std::move(build);
      });
}

Task<Result<void>> Templates::remove_tags(ProjectId project, std::string name,
                                          std::vector<std::string> tags) {
  CO_TRY_LET(names, parse_tags(std::move(tags)));
  co_return co_await parts_.database->write([&](Connection& db) -> Result<void> {
    TRY_LET(record, require_template(db, project, TemplateName::split(name).name));
    for (const auto& tag : names) TRY(database::erase_tag(db, record.id, tag));
    return database::release_untagged(db, record.id);
  });
}

Task<Result<void>> Templates::remove(ProjectId project, std::string name) {
  const auto named = TemplateName::split(name);
  if (named.tag) {
    CO_TRY(co_await describe(project, name));
    co_return co_await remove_tags(project, named.name, {*named.tag});
  }
  CO_TRY_LET(id, co_await parts_.database->write([&](Connection& db) -> Result<TemplateId> {
    TRY_LET(record, require_template(db, project, named.name));
    TRY(database::erase_template(db, record.id));
    return record.id;
  }));
  co_await jobs_.interrupt(id);
  co_return ok();
}

}  // namespace airlock::control

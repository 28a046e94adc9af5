#include "database/templates.h"

namespace airlock::database {
namespace {

constexpr int64_t untagged_builds_kept = 50;

std::string select_where(std::string_view rest) {
  return fmt::format(
      "SELECT id, project_id, name, created_at, updated_at, builds, spawns, last_spawned_at "
      "FROM templates WHERE project_id = $1 AND {}",
      rest);
}

Result<TemplateRecord> parse_template(const Row& row) {
  TRY_LET(id, TemplateId::parse(row.text(0)));
  TRY_LET(project, ProjectId::parse(row.text(1)));
  return TemplateRecord{id,          project,        row.text(2),    row.time(3),
                        row.time(4), row.integer(5), row.integer(6), row.optional_time(7)};
}

Result<Tag> parse_tag_row(const Row& row) {
  TRY_LET(build, BuildId::parse(row.text(1)));
  return Tag{row.text(0), build, row.time(2)};
}

std::string select_tags(std::string_view rest) {
  return fmt::format(
      "SELECT name, build_id, created_at FROM template_tags WHERE template_id = $1 {}", rest);
}

}  // namespace

Result<std::optional<TemplateRecord>> find_template(Connection& db, const ProjectId& project,
                                                    const std::string& id_or_name) {
  return parse_first(db.query(select_where("(id = $2 OR name = $2)"), {project.str(), id_or_name}),
                     parse_template);
}

Result<std::vector<TemplateRecord>> list_templates(Connection& db, const ProjectId& project,
                                                   const std::optional<Position>& after,
                                                   size_t limit) {
  const Position start = after.value_or(Position{WallTime::max(), ""});
  return parse_all(
      db.query(
          select_where("(created_at, id) < ($2, $3) ORDER BY created_at DESC, id DESC LIMIT $4"),
          {project.str(), unix_ms(start.time), start.id, static_cast<int64_t>(limit)}),
      parse_template);
}

Result<void> insert_template(Connection& db, const TemplateRecord& record) {
  return db.execute(
      "INSERT INTO templates (id, project_id, name, created_at, updated_at) "
      "VALUES ($1, $2, $3, $4, $4)",
      {record.id.str(), record.project.str(), record.name, unix_ms(record.created_at)});
}

Result<void> count_spawn(Connection& db, const TemplateId& id, WallTime now) {
  return db.execute("UPDATE templates SET spawns = spawns + 1, last_spawned_at = $2 WHERE id = $1",
                    {id.str(), unix_ms(now)});
}

Result<void> erase_template(Connection& db, const TemplateId& id) {
  return db.execute("DELETE FROM templates WHERE id = $1", {id.str()});
}

Result<std::vector<Tag>> list_tags(Connection& db, const TemplateId& id) {
  return parse_all(db.query(select_tags("ORDER BY name"), {id.str()}), parse_tag_row);
}

Result<std::optional<Tag>> find_tag(Connection& db, const TemplateId& id, const std::string& name) {
  return parse_first(db.query(select_tags("AND name = $2"), {id.str(), name}), parse_tag_row);
}

Result<void> write_tag(Connection& db, const TemplateId& id, const Tag& tag) {
  TRY(db.execute("UPDATE templates SET updated_at = $2 WHERE id = $1",
                 {id.str(), unix_ms(tag.created_at)}));
  return db.execute(
      "INSERT INTO template_tags (template_id, name, build_id, created_at) VALUES ($1, $2, $3, $4) "
      "ON CONFLICT (template_id, name) DO UPDATE SET build_id = $3, created_at = $4",
      {id.str(), tag.name, tag.build.str(), unix_ms(tag.created_at)});
}

Result<void> erase_tag(Connection& db, const TemplateId& id, const std::string& name) {
  return db.execute("DELETE FROM template_tags WHERE template_id = $1 AND name = $2",
                    {id.str(), name});
}

Result<void> release_untagged(Connection& db, const TemplateId& id) {
  constexpr std::string_view untagged =
      "SELECT id FROM builds b WHERE template_id = $1 AND finished_at IS NOT NULL "
      "AND NOT EXISTS (SELECT 1 FROM template_tags WHERE build_id = b.id)";
  TRY(db.execute(fmt::format("DELETE FROM build_sizes WHERE build_id IN ({})", untagged),
                 {id.str()}));
  TRY(db.execute(
      fmt::format("UPDATE builds SET disk = NULL, environment = '', setup = '' WHERE id IN ({})",
                  untagged),
      {id.str()}));
  return db.execute(fmt::format("DELETE FROM builds WHERE id IN ({0}) AND id NOT IN "
                                "({0} ORDER BY finished_at DESC LIMIT $2)",
                                untagged),
                    {id.str(), untagged_builds_kept});
}

}  // namespace airlock::database

#include "database/builds.h"

#include "database/inheritance.h"
#include "database/sandboxes.h"
#include "database/sealing.h"

namespace airlock::database {
namespace {

constexpr auto keep_unstarted = std::chrono::days(1);
constexpr auto keep_unused_steps = std::chrono::days(30);
constexpr int64_t max_cached_steps = 4096;  // For each project.
constexpr std::string_view output_context = "build output";

std::string select_where(std::string_view rest) {
  return fmt::format(
      "SELECT id, template_id, status, vcpus, memory_mib, disk_mib, max_vcpus, max_memory_mib, "
      "spare_disk_mib, tags, created_at, finished_at, failed_step, failure, disk "
      "FROM builds WHERE {}",
      rest);
}

Result<Build> parse_build(const Row& row) {
  TRY_LET(id, BuildId::parse(row.text(0)));
  TRY_LET(template_id, TemplateId::parse(row.text(1)));
  TRY_LET(status, row.choice<BuildStatus>(2, build_status_names));
  TRY_LET(disk, row.optional_id<CheckpointId>(14));
  const auto number = [&](size_t column) { return static_cast<uint32_t>(row.integer(column)); };
  Build build{.id = id,
              .template_id = template_id,
              .status = status,
              .shape = shape_in(row, 3),
              .spare_disk_mib = number(8),
              .created_at = row.time(10),
              .finished_at = row.optional_time(11),
              .disk = disk};
  if (!row.is_null(6)) build.largest = Size{number(6), number(7)};
  const std::string tags = row.text(9);
  for (const auto tag : split(tags, ',')) build.tags.emplace_back(tag);
  if (!row.is_null(13)) build.failure = BuildFailure{row.text(12), row.text(13)};
  return build;
}

Result<BuildLogLine> parse_log_line(const Row& row) {
  TRY_LET(level, row.choice<LogLevel>(1, log_level_names));
  return BuildLogLine{row.time(0), level, row.text(2), row.text(3)};
}

// A failure quotes the build's output. Without the key, the build can still be listed.
void open_failure(Connection& db, Build& build) {
  if (!build.failure) return;
  const auto message = unsealed(db, build.failure->message, output_context);
  build.failure->message = message ? *message : message.error().message;
}

}  // namespace

Result<std::optional<Build>> find_build(Connection& db, const BuildId& id) {
  TRY_LET(build, parse_first(db.query(select_where("id = $1"), {id.str()}), parse_build));
  if (build) open_failure(db, *build);
  return std::move(build);
}

Result<std::vector<Build>> list_builds(Connection& db, const TemplateId& id, size_t limit) {
  const auto sql = select_where("template_id = $1 ORDER BY created_at DESC, id DESC LIMIT $2");
  TRY_LET(builds, parse_all(db.query(sql, {id.str(), static_cast<int64_t>(limit)}), parse_build));
  for (Build& build : builds) open_failure(db, build);
  return std::move(builds);
}

Result<void> insert_build(Connection& db, const Build& build) {
  const auto& largest = build.largest;
  TRY(db.execute("UPDATE templates SET builds = builds + 1 WHERE id = $1",
                 {build.template_id.str()}));
  return db.execute(
      "INSERT INTO builds (id, template_id, status, vcpus, memory_mib, disk_mib, max_vcpus, "
      "max_memory_mib, spare_disk_mib, tags, created_at) "
      "VALUES ($1, $2, 'waiting', $3, $4, $5, $6, $7, $8, $9, $10)",
      {build.id.str(), build.template_id.str(), int64_t{build.shape.vcpus},
       int64_t{build.shape.memory_mib}, int64_t{build.shape.disk_mib},
       largest ? Value(int64_t{largest->vcpus}) : Value(),
       largest ? Value(int64_t{largest->memory_mib}) : Value(), int64_t{build.spare_disk_mib},
       join(build.tags, ","), unix_ms(build.created_at)});
}

Result<void> update_build(Connection& db, const Build& build) {
  auto failure = build.failure;
  if (failure) {
    TRY_LET(project, project_of(db, build.id));
    TRY_LET(message, sealed(db, project, failure->message, output_context));
    failure->message = std::move(message);
  }
  return db.execute(
      "UPDATE builds SET status = $2, disk_mib = $3, finished_at = $4, failed_step = $5, "
      "failure = $6, disk = $7 WHERE id = $1",
      {build.id.str(), to_string(build.status), int64_t{build.shape.disk_mib},
       value_of(build.finished_at), failure ? Value(failure->step) : Value(),
       failure ? Value(failure->message) : Value(), value_of(build.disk)});
}

Result<void> read_inheritance(Connection& db, const BuildId& id, Template& into) {
  return take_inheritance(
      db, db.query("SELECT environment, setup FROM builds WHERE id = $1", {id.str()}), into);
}

Result<void> write_inheritance(Connection& db, const BuildId& id, const Environment& environment,
                               const Setup& setup) {
  TRY_LET(project, project_of(db, id));
  TRY_LET(sealed_environment, sealed(db, project, environment));
  TRY_LET(sealed_setup, sealed(db, project, setup));
  return db.execute("UPDATE builds SET environment = $2, setup = $3 WHERE id = $1",
                    {id.str(), sealed_environment, sealed_setup});
}

Result<std::optional<CheckpointId>> find_sized(Connection& db, const BuildId& id, Size size) {
  return parse_first(db.query("SELECT checkpoint_id FROM build_sizes "
                              "WHERE build_id = $1 AND vcpus = $2 AND memory_mib = $3",
                              {id.str(), int64_t{size.vcpus}, int64_t{size.memory_mib}}),
                     parse_id<CheckpointId>);
}

Result<void> write_sized(Connection& db, const BuildId& id, Size size,
                         const CheckpointId& checkpoint, WallTime now) {
  TRY(db.execute(
      "INSERT INTO build_sizes (build_id, vcpus, memory_mib, checkpoint_id, made_at) "
      "VALUES ($1, $2, $3, $4, $5) ON CONFLICT (build_id, vcpus, memory_mib) "
      "DO UPDATE SET checkpoint_id = $4, made_at = $5",
      {id.str(), int64_t{size.vcpus}, int64_t{size.memory_mib}, checkpoint.str(), unix_ms(now)}));
  return db.execute(
      "DELETE FROM build_sizes WHERE build_id = $1 AND checkpoint_id NOT IN (SELECT checkpoint_id "
      "FROM build_sizes s JOIN builds b ON b.id = s.build_id WHERE b.id = $1 ORDER BY "
      "(s.vcpus = b.vcpus AND s.memory_mib = b.memory_mib) DESC, made_at DESC LIMIT $2)",
      {id.str(), int64_t{max_sizes_per_template}});
}

Result<void> append_log(Connection& db, const BuildId& id, const std::vector<BuildLogLine>& lines) {
  TRY_LET(last, db.query("SELECT MAX(number) FROM build_logs WHERE build_id = $1", {id.str()}));
  int64_t number = last[0].integer(0);
  TRY_LET(project, project_of(db, id));
  for (const BuildLogLine& line : lines) {
    TRY_LET(message, sealed(db, project, line.message, output_context));
    TRY(db.execute(
        "INSERT INTO build_logs (build_id, number, logged_at, level, step, message) "
        "VALUES ($1, $2, $3, $4, $5, $6)",
        {id.str(), ++number, unix_ms(line.at), to_string(line.level), line.step, message}));
  }
  return ok();
}

Result<std::vector<BuildLogLine>> read_log(Connection& db, const BuildId& id, size_t offset,
                                           size_t limit) {
  TRY_LET(lines,
          parse_all(db.query("SELECT logged_at, level, step, message FROM build_logs "
                             "WHERE build_id = $1 AND number > $2 ORDER BY number LIMIT $3",
                             {id.str(), static_cast<int64_t>(offset), static_cast<int64_t>(limit)}),
                    parse_log_line));
  for (BuildLogLine& line : lines) {
    TRY_LET(message, unsealed(db, std::move(line.message), output_context));
    line.message = std::move(message);
  }
  return std::move(lines);
}

Result<std::optional<CheckpointId>> find_cached(Connection& db, const ProjectId& project,
                                                const std::string& key) {
  return parse_first(
      db.query("SELECT checkpoint_id FROM build_cache WHERE project_id = $1 AND key = $2",
               {project.str(), key}),
      parse_id<CheckpointId>);
}

Result<void> write_cached(Connection& db, const ProjectId& project, const std::string& key,
                          const CheckpointId& disk, WallTime now) {
  TRY(db.execute(
      "INSERT INTO build_cache (project_id, key, checkpoint_id, used_at) VALUES ($1, $2, $3, $4) "
      "ON CONFLICT (project_id, key) DO UPDATE SET checkpoint_id = $3, used_at = $4",
      {project.str(), key, disk.str(), unix_ms(now)}));
  return db.execute(
      "DELETE FROM build_cache WHERE project_id = $1 AND used_at < (SELECT used_at FROM "
      "build_cache WHERE project_id = $1 ORDER BY used_at DESC LIMIT 1 OFFSET $2)",
      {project.str(), max_cached_steps - 1});
}

Result<size_t> clear_cache(Connection& db, const ProjectId& project) {
  TRY_LET(erased,
          db.query("DELETE FROM build_cache WHERE project_id = $1 RETURNING key", {project.str()}));
  return erased.size();
}

Result<void> fail_unfinished_builds(Connection& db, const std::string& reason, WallTime now) {
  return db.execute(
      "UPDATE builds SET status = 'error', failed_step = '', failure = $1, finished_at = $2, "
      "disk = NULL WHERE status = 'building' AND "
      "NOT EXISTS (SELECT 1 FROM claims WHERE subject = 'build ' || id)",
      {reason, unix_ms(now)});
}

Result<void> expire_builds(Connection& db, WallTime now) {
  TRY(db.execute("DELETE FROM builds WHERE status = 'waiting' AND created_at < $1",
                 {unix_ms(now - keep_unstarted)}));
  return db.execute("DELETE FROM build_cache WHERE used_at < $1",
                    {unix_ms(now - keep_unused_steps)});
}

}  // namespace airlock::database

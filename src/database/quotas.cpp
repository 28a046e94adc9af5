#include "database/quotas.h"

#include "base/units.h"
#include "database/checkpoints.h"

namespace airlock::database {
namespace {

Result<void> check_running(Connection& db, const ProjectId& project, const Quota& quota) {
  if (!quota.limits_running()) return ok();
  TRY_LET(usage, read_usage(db, project));
  return check_usage(quota, usage);
}

Result<void> check_stored(Connection& db, const ProjectId& project, const Quota& quota) {
  if (!quota.storage_mib) return ok();
  TRY_LET(stored, read_stored_mib(db, project));
  return check_storage(quota, stored);
}

Result<void> charge(Connection& db, const ProjectId& project, const Quota& quota, size_t count,
                    WallTime now) {
  TRY(check_running(db, project, quota));
  if (!quota.creates_per_second) return ok();

  TRY_LET(rows, db.query("SELECT creates_paid_until_us FROM quotas WHERE project_id = $1",
                         {project.str()}));
  TRY_LET(paid_until, pay_for_creates(*quota.creates_per_second, count,
                                      std::chrono::microseconds(rows[0].integer(0)), now));
  return db.execute("UPDATE quotas SET creates_paid_until_us = $2 WHERE project_id = $1",
                    {project.str(), int64_t{paid_until.count()}});
}

}  // namespace

Result<Quota> read_quota(Connection& db, const ProjectId& project) {
  TRY_LET(rows, db.query("SELECT sandboxes, vcpus, memory_mib, storage_mib, creates_per_second "
                         "FROM quotas WHERE project_id = $1",
                         {project.str()}));
  if (rows.empty()) return Quota();
  const auto limit = [&row = rows[0]](size_t column) {
    return row.is_null(column) ? std::nullopt : std::optional(row.integer(column));
  };
  return Quota{limit(0), limit(1), limit(2), limit(3), limit(4)};
}

Result<void> write_quota(Connection& db, const ProjectId& project, const Quota& quota) {
  const auto value = [](std::optional<int64_t> limit) { return limit ? Value(*limit) : Value(); };
  TRY(db.execute("DELETE FROM quotas WHERE project_id = $1", {project.str()}));
  return db.execute(
      "INSERT INTO quotas (project_id, sandboxes, vcpus, memory_mib, storage_mib, "
      "creates_per_second) VALUES ($1, $2, $3, $4, $5, $6)",
      {project.str(), value(quota.sandboxes), value(quota.vcpus), value(quota.memory_mib),
       value(quota.storage_mib), value(quota.creates_per_second)});
}

Result<Usage> read_usage(Connection& db, const ProjectId& project) {
  TRY_LET(
      rows,
      db.query("SELECT SUM(CASE WHEN is_builder = 0 AND companion_of IS NULL THEN 1 ELSE 0 END), "
               "SUM(vcpus), SUM(memory_mib) FROM sandboxes "
               "WHERE project_id = $1 AND wanted = 'running'",
               {project.str()}));
  return Usage{rows[0].integer(0), rows[0].integer(1), rows[0].integer(2)};
}

Result<int64_t> read_stored_mib(Connection& db, const ProjectId& project) {
  TRY_LET(bytes, read_bytes_in_use(db, project));
  return bytes / static_cast<int64_t>(MiB);
}

Result<void> charge_create(Connection& db, const ProjectId& project, WallTime now) {
  TRY_LET(quota, read_quota(db, project));
  TRY(check_stored(db, project, quota));
  return charge(db, project, quota, 1, now);
}

Result<void> charge_forks(Connection& db, const ProjectId& project, size_t count, WallTime now) {
  TRY_LET(quota, read_quota(db, project));
  return charge(db, project, quota, count, now);
}

Result<void> check_running_quota(Connection& db, const ProjectId& project) {
  TRY_LET(quota, read_quota(db, project));
  return check_running(db, project, quota);
}

Result<void> check_room_for(Connection& db, const ProjectId& project, size_t count, Shape shape) {
  TRY_LET(quota, read_quota(db, project));
  TRY(check_stored(db, project, quota));
  if (!quota.limits_running()) return ok();
  TRY_LET(usage, read_usage(db, project));
  const auto& [sandboxes, vcpus, memory_mib] = usage;
  const auto more = static_cast<int64_t>(count);
  return check_usage(quota, {sandboxes + more, vcpus + more * shape.vcpus,
                             memory_mib + more * static_cast<int64_t>(shape.memory_mib)});
}

Result<void> check_storage_quota(Connection& db, const ProjectId& project) {
  TRY_LET(quota, read_quota(db, project));
  return check_stored(db, project, quota);
}

}  // namespace airlock::database

#include "database/snapshots.h"

#include "database/inheritance.h"

namespace airlock::database {
namespace {

std::string select_where(std::string_view rest) {
  return fmt::format(
      "SELECT id, project_id, name, checkpoint_id, sandbox_id, vcpus, memory_mib, disk_mib, "
      "created_at FROM snapshots WHERE project_id = $1 AND {}",
      rest);
}

Result<Snapshot> parse_snapshot(const Row& row) {
  TRY_LET(id, TemplateId::parse(row.text(0)));
  TRY_LET(project, ProjectId::parse(row.text(1)));
  TRY_LET(checkpoint, CheckpointId::parse(row.text(3)));
  TRY_LET(sandbox, SandboxId::parse(row.text(4)));
  return Snapshot{.id = id,
                  .project = project,
                  .name = row.is_null(2) ? std::nullopt : std::optional(row.text(2)),
                  .checkpoint = checkpoint,
                  .sandbox = sandbox,
                  .shape = shape_in(row, 5),
                  .created_at = row.time(8)};
}

}  // namespace

Result<std::optional<Snapshot>> find_snapshot(Connection& db, const ProjectId& project,
                                              const std::string& id_or_name) {
  return parse_first(db.query(select_where("(id = $2 OR name = $2)"), {project.str(), id_or_name}),
                     parse_snapshot);
}

Result<std::vector<Snapshot>> list_snapshots(Connection& db, const ProjectId& project,
                                             const SnapshotListing& listing) {
  const Position after = listing.after.value_or(Position{WallTime::max(), ""});
  return parse_all(
      db.query(
          select_where("($2 = '' OR sandbox_id = $2) AND ($3 = '' OR id = $3 OR name = $3) "
                       "AND (created_at, id) < ($4, $5) "
                       "ORDER BY created_at DESC, id DESC LIMIT $6"),
          {project.str(), listing.sandbox ? listing.sandbox->str() : "", listing.name.value_or(""),
           unix_ms(after.time), after.id, static_cast<int64_t>(listing.limit)}),
      parse_snapshot);
}

Result<void> read_inheritance(Connection& db, const TemplateId& snapshot, Template& into) {
  return take_inheritance(
      db, db.query("SELECT environment, setup FROM snapshots WHERE id = $1", {snapshot.str()}),
      into);
}

Result<void> write_snapshot(Connection& db, const Snapshot& snapshot,
                            const Environment& environment, const Setup& setup) {
  TRY_LET(sealed_environment, sealed(db, snapshot.project, environment));
  TRY_LET(sealed_setup, sealed(db, snapshot.project, setup));
  TRY(erase_snapshot(db, snapshot.id));
  return db.execute(
      "INSERT INTO snapshots (id, project_id, name, checkpoint_id, sandbox_id, vcpus, memory_mib, "
      "disk_mib, environment, setup, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, "
      "$11)",
      {snapshot.id.str(), snapshot.project.str(), snapshot.name ? Value(*snapshot.name) : Value(),
       snapshot.checkpoint.str(), snapshot.sandbox.str(), int64_t{snapshot.shape.vcpus},
       int64_t{snapshot.shape.memory_mib}, int64_t{snapshot.shape.disk_mib}, sealed_environment,
       sealed_setup, unix_ms(snapshot.created_at)});
}

Result<void> erase_snapshot(Connection& db, const TemplateId& id) {
  return db.execute("DELETE FROM snapshots WHERE id = $1", {id.str()});
}

}  // namespace airlock::database

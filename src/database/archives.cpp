#include "database/archives.h"

#include <map>
#include <set>

#include "database/batches.h"

namespace airlock::database {
namespace {

// Jobs stay short, as callers' queries wait behind them.
constexpr int64_t batch = 16;

constexpr auto is_sound_sql =
    "a.complete = 1 AND NOT EXISTS (SELECT 1 FROM packs JOIN pins ON pack = packs.key "
    "WHERE damaged = 1 AND archive = a.id)";

constexpr auto is_orphan_sql =
    "is_template = 0 AND NOT EXISTS "
    "(SELECT 1 FROM checkpoints WHERE id = archives.id AND state = 'ready')";
constexpr auto is_unpinned_sql = "NOT EXISTS (SELECT 1 FROM pins WHERE pack = packs.key)";

Result<std::string> parse_text(const Row& row) { return row.text(0); }

Result<void> pin(Connection& db, const CheckpointId& archive, const std::string& pack) {
  return db.execute("INSERT INTO pins (archive, pack) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                    {archive.str(), pack});
}

Result<void> add_sent(Connection& db, const CheckpointId& archive, uint64_t bytes) {
  return db.execute("UPDATE archives SET sent_bytes = sent_bytes + $2 WHERE id = $1",
                    {archive.str(), static_cast<int64_t>(bytes)});
}

Result<void> discard(Connection& db, const std::string& key) {
  return db.execute("INSERT INTO garbage (key) VALUES ($1) ON CONFLICT DO NOTHING", {key});
}

Result<void> discard(Connection& db, const Result<Rows>& keys) {
  TRY(keys);
  for (const Row& row : *keys) TRY(discard(db, row.text(0)));
  return ok();
}

Result<bool> discard_unless(Connection& db, const Result<Rows>& record, const std::string& key) {
  TRY(record);
  if (record->empty()) TRY(discard(db, key));
  return record->empty();
}

}  // namespace

Result<std::vector<CheckpointId>> list_waiting_uploads(Connection& db, const NodeId& node) {
  constexpr std::string_view is_revoked =
      "project_id IN (SELECT id FROM projects WHERE key_revoked_at IS NOT NULL)";
  const auto sql = fmt::format(
      "SELECT id FROM copies JOIN checkpoints c ON id = checkpoint_id WHERE node_id = $1 AND "
      "state = 'ready' AND uploaded_at IS NULL AND ({0} OR "
      "EXISTS (SELECT 1 FROM nodes WHERE id = $1 AND draining + leaving > 0) OR "
      "(durable = 1 AND (cause <> 'scheduled' OR NOT EXISTS (SELECT 1 FROM "
      "checkpoints WHERE sandbox_id = c.sandbox_id AND number > c.number) OR EXISTS "
      "(SELECT 1 FROM sandboxes WHERE head = c.id)))) ORDER BY {0} DESC, "
      "EXISTS (SELECT 1 FROM sandboxes WHERE head = c.id AND state = 'paused') "
      "DESC, (SELECT COALESCE(MAX(uploaded_at), 0) FROM checkpoints "
      "WHERE sandbox_id = c.sandbox_id), number DESC",
      is_revoked);
  return parse_all(db.query(sql, {node.str()}), parse_id<CheckpointId>);
}

Result<std::optional<uint64_t>> uploaded_bytes(Connection& db, const CheckpointId& id) {
  TRY_LET(rows, db.query("SELECT sent_bytes FROM archives WHERE id = $1", {id.str()}));
  if (rows.empty()) return std::nullopt;
  return rows[0].integer(0);
}

Result<bool> was_completed(Connection& db, const CheckpointId& archive) {
  TRY_LET(rows, db.query("SELECT 1 FROM archives WHERE id = $1 AND complete = 1", {archive.str()}));
  return !rows.empty();
}

Result<bool> is_sound(Connection& db, const CheckpointId& archive) {
  TRY_LET(rows, db.query(fmt::format("SELECT 1 FROM archives a WHERE id = $1 AND {}", is_sound_sql),
                         {archive.str()}));
  return !rows.empty();
}

Result<void> begin_archive(Connection& db, const ArchiveName& archive,
                           const std::optional<CheckpointId>& root, WallTime now) {
  TRY(record_removed(db, archive.manifest_key()));
  return db.execute(
      "INSERT INTO archives (id, manifest_key, is_template, root, begun_at) "
      "VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET root = $4, begun_at = $5",
      {archive.id.str(), archive.manifest_key(), int64_t{!archive.project}, value_of(root),
       unix_ms(now)});
}

Result<void> pin_packs_of(Connection& db, const CheckpointId& archive, const CheckpointId& base) {
  return db.execute(
      "INSERT INTO pins (archive, pack) SELECT $1, pack FROM pins WHERE archive = $2 "
      "ON CONFLICT DO NOTHING",
      {archive.str(), base.str()});
}

Result<std::vector<NamedChunk>> find_chunks(Connection& db, const CheckpointId& archive,
                                            const std::vector<std::string>& names) {
  TRY_LET(rows, query_each(db, "SELECT name, pack, start, length FROM chunks WHERE name IN (...)",
                           names));
  std::map<std::string, const Row*> by_name;
  for (const Row& row : rows) by_name[row.text(0)] = &row;
  std::vector<NamedChunk> found;
  std::set<std::string> packs;
  for (const auto& name : names) {
    if (!by_name.contains(name)) continue;
    const Row& row = *by_name.at(name);
    found.push_back({name,
                     {row.text(1), static_cast<uint32_t>(row.integer(2)),
                      static_cast<uint32_t>(row.integer(3))}});
    if (packs.insert(row.text(1)).second) TRY(pin(db, archive, row.text(1)));
  }
  return found;
}

Result<void> announce_pack(Connection& db, const CheckpointId& archive, const std::string& pack) {
  // One that was announced before, and never recorded, may or may not have arrived.
  TRY(
      db.execute("DELETE FROM pins WHERE archive = $1 AND pack IN "
                 "(SELECT key FROM packs WHERE stored = 0)",
                 {archive.str()}));
  TRY(db.execute("INSERT INTO packs (key) VALUES ($1)", {pack}));
  return pin(db, archive, pack);
}

Result<void> record_pack(Connection& db, const CheckpointId& archive, const std::string& pack,
                         uint64_t bytes, const std::vector<NamedChunk>& chunks) {
  TRY(db.execute("UPDATE packs SET stored = 1 WHERE key = $1", {pack}));
  for (const auto& [name, place] : chunks) {
    TRY(
        db.execute("INSERT INTO chunks (name, pack, start, length) VALUES ($1, $2, $3, $4) "
                   "ON CONFLICT DO NOTHING",
                   {name, pack, int64_t{place.offset}, int64_t{place.length}}));
  }
  return add_sent(db, archive, bytes);
}

Result<void> complete_archive(Connection& db, const CheckpointId& archive,
                              const std::vector<std::string>& packs, uint64_t manifest_bytes,
                              WallTime now) {
  TRY_LET(pinned, parse_all(db.query("SELECT pack FROM pins WHERE archive = $1", {archive.str()}),
                            parse_text));
  std::set<std::string> needed(packs.begin(), packs.end());
  for (const auto& pack : pinned) {
    if (needed.erase(pack) > 0) continue;
    TRY(db.execute("DELETE FROM pins WHERE archive = $1 AND pack = $2", {archive.str(), pack}));
  }
  if (!needed.empty()) {
    return fail(Code::internal, "archive {} has not pinned {}", archive.str(), *needed.begin());
  }
  TRY(add_sent(db, archive, manifest_bytes));
  TRY(db.execute("UPDATE archives SET complete = 1 WHERE id = $1", {archive.str()}));
  TRY_LET(sound, is_sound(db, archive));
  if (!sound) return ok();
  return db.execute("UPDATE checkpoints SET uploaded_at = $2 WHERE id = $1",
                    {archive.str(), unix_ms(now)});
}

Result<void> report_damage(Connection& db, const std::string& pack) {
  TRY(db.execute("DELETE FROM chunks WHERE pack = $1", {pack}));
  TRY(
      db.execute("UPDATE checkpoints SET uploaded_at = NULL WHERE id IN (SELECT archive FROM pins "
                 "WHERE pack = $1)",
                 {pack}));
  return db.execute("UPDATE packs SET damaged = 1 WHERE key = $1", {pack});
}

Result<void> want_uploaded_again(Connection& db, const CheckpointId& id) {
  return db.execute("UPDATE checkpoints SET uploaded_at = NULL WHERE id = $1", {id.str()});
}

Result<std::vector<CheckpointId>> list_evictable(Connection& db, const NodeId& node) {
  return parse_all(
      db.query(fmt::format("SELECT c.id FROM copies JOIN checkpoints c ON c.id = checkpoint_id "
                           "JOIN archives a ON a.id = c.id "
                           "WHERE node_id = $1 AND c.state = 'ready' AND {} ORDER BY "
                           "EXISTS (SELECT 1 FROM sandboxes WHERE head = c.id), c.taken_at",
                           is_sound_sql),
               {node.str()}),
      parse_id<CheckpointId>);
}

Result<Unreferenced> find_unreferenced(Connection& db) {
  const auto find = [&](std::string_view select, std::string_view condition) {
    return parse_all(db.query(fmt::format("{} WHERE {} LIMIT $1", select, condition), {batch}),
                     parse_text);
  };
  TRY_LET(archives, find("SELECT id FROM archives", is_orphan_sql));
  TRY_LET(packs, find("SELECT key FROM packs", is_unpinned_sql));
  return Unreferenced{std::move(archives), std::move(packs)};
}

Result<std::vector<std::string>> collect_garbage(Connection& db, const Unreferenced& found) {
  TRY(discard(
      db,
      query_each(db,
                 fmt::format("DELETE FROM archives WHERE id IN (...) AND {} RETURNING manifest_key",
                             is_orphan_sql),
                 found.archives)));
  // Each node uploads its own templates, so one that is not complete is given a day.
  TRY(discard(
      db,
      db.query("DELETE FROM archives WHERE is_template = 1 "
               "AND NOT EXISTS (SELECT 1 FROM archives a WHERE a.root = archives.id) "
               "AND begun_at + CASE WHEN complete = 1 THEN 0 ELSE 86400000 END < "
               "(SELECT MAX(begun_at) FROM archives WHERE is_template = 1) RETURNING manifest_key",
               {})));
  TRY(discard(db,
              query_each(db,
                         fmt::format("DELETE FROM packs WHERE key IN (...) AND {} RETURNING key",
                                     is_unpinned_sql),
                         found.packs)));
  return parse_all(db.query("SELECT key FROM garbage LIMIT $1", {4 * batch}), parse_text);
}

Result<void> record_removed(Connection& db, const std::string& key) {
  return db.execute("DELETE FROM garbage WHERE key = $1", {key});
}

Result<bool> discard_if_late(Connection& db, const std::string& pack) {
  return discard_unless(db, db.query("SELECT 1 FROM packs WHERE key = $1", {pack}), pack);
}

Result<bool> discard_if_late(Connection& db, const ArchiveName& manifest) {
  return discard_unless(db, db.query("SELECT 1 FROM archives WHERE id = $1", {manifest.id.str()}),
                        manifest.manifest_key());
}

}  // namespace airlock::database

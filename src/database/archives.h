#pragma once

#include "database/connection.h"
#include "model/archive.h"

// Queries on what the object store holds. Call them inside a transaction. Those that are named as
// in node::Catalogue do as it says.
namespace airlock::database {

// Of a sandbox's scheduled checkpoints, only its newest. Paused sandboxes' heads come first.
// Of a project whose key is revoked, all wait, and before any other. So do all of a node that
// is being drained.
Result<std::vector<CheckpointId>> list_waiting_uploads(Connection& db, const NodeId& node);

// What the checkpoint's upload sent, if one has begun.
Result<std::optional<uint64_t>> uploaded_bytes(Connection& db, const CheckpointId& id);

Result<bool> was_completed(Connection& db, const CheckpointId& archive);
Result<bool> is_sound(Connection& db, const CheckpointId& archive);
Result<void> begin_archive(Connection& db, const ArchiveName& archive,
                           const std::optional<CheckpointId>& root, WallTime now);
Result<void> pin_packs_of(Connection& db, const CheckpointId& archive, const CheckpointId& base);
Result<std::vector<NamedChunk>> find_chunks(Connection& db, const CheckpointId& archive,
                                            const std::vector<std::string>& names);
Result<void> announce_pack(Connection& db, const CheckpointId& archive, const std::string& pack);
Result<void> record_pack(Connection& db, const CheckpointId& archive, const std::string& pack,
                         uint64_t bytes, const std::vector<NamedChunk>& chunks);
Result<void> complete_archive(Connection& db, const CheckpointId& archive,
                              const std::vector<std::string>& packs, uint64_t manifest_bytes,
                              WallTime now);

// The checkpoints that need the pack wait to be uploaded again.
Result<void> report_damage(Connection& db, const std::string& pack);
// For other damage, such as a lost manifest.
Result<void> want_uploaded_again(Connection& db, const CheckpointId& id);
Result<std::vector<CheckpointId>> list_evictable(Connection& db, const NodeId& node);

// Some archives whose checkpoints are deleted, and packs that nothing pins. This goes through whole
// tables, so in a write it would race with every upload.
struct Unreferenced {
  std::vector<std::string> archives, packs;
};
Result<Unreferenced> find_unreferenced(Connection& db);

// Forgets those of them that are still so, and templates that no archive has but for the newest.
// Gives keys that are now to be removed from the store.
Result<std::vector<std::string>> collect_garbage(Connection& db, const Unreferenced& found);
Result<void> record_removed(Connection& db, const std::string& key);

// Of an object that has just been put. If it was collected meanwhile, its removal may have reached
// the store first, so it is made garbage again. Gives whether it was.
Result<bool> discard_if_late(Connection& db, const std::string& pack);
Result<bool> discard_if_late(Connection& db, const ArchiveName& manifest);

}  // namespace airlock::database

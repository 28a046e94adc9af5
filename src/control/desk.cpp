#include "control/desk.h"

#include "control/lookups.h"
#include "control/parts.h"
#include "control/secrets/lender.h"
#include "database/archives.h"
#include "database/checkpoints.h"
#include "database/database.h"
#include "database/nodes.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using database::Connection;

Result<void> check_not_lost(Connection& db, const NodeId& node) {
  TRY_LET(record, database::find_node(db, node));
  return record && record->lost ? fail(Code::forbidden, "node {} is lost", node.str()) : ok();
}

// An archive that is no checkpoint's is that of a built-in template, which any node may upload.
Result<void> check_holder(Connection& db, const NodeId& node, const CheckpointId& archive) {
  TRY(check_not_lost(db, node));
  const auto whereabouts = database::read_whereabouts(db, archive);
  if (!whereabouts && whereabouts.error().code == Code::not_found) return ok();
  TRY(whereabouts);
  if (std::ranges::count(whereabouts->holders, node) > 0) return ok();
  return fail(Code::forbidden, "checkpoint {} has not been given to node {}", archive.str(),
              node.str());
}

// A job that comes after that check.
template <class Job>
auto as_holder(const NodeId& node, const CheckpointId& archive, Job job) {
  return [node, archive, job = std::move(job)](Connection& db) -> decltype(job(db)) {
    TRY(check_holder(db, node, archive));
    return job(db);
  };
}

// A job that records an object which has been put, if that is still wanted. Gives whether it was:
// a failure would undo the note that it has to be removed.
template <class Object, class Job>
auto unless_late(Object object, Job job) {
  return [object = std::move(object), job = std::move(job)](Connection& db) -> Result<bool> {
    TRY_LET(is_late, database::discard_if_late(db, object));
    if (!is_late) TRY(job(db));
    return !is_late;
  };
}

Task<Result<void>> require_wanted(Task<Result<bool>> recording) {
  CO_TRY_LET(was_wanted, co_await std::move(recording));
  if (!was_wanted) co_return fail(Code::not_found, "it was deleted while it was being uploaded");
  co_return ok();
}

}  // namespace

Task<Result<void>> Desk::confirm(SandboxId id, Epoch epoch) {
  CO_TRY_LET(sandbox, co_await parts_.steps->read(id));
  if (sandbox && sandbox->node == node_ && sandbox->epoch == epoch) co_return ok();
  co_return fail(Code::gone, "epoch {} of sandbox {} is not this node's", epoch, id.str());
}

Task<void> Desk::sandbox_died(node::HeldSandbox sandbox) {
  if (!sandbox.death) sandbox.death = "the node gave no reason";
  if (parts_.options.replica && !co_await confirm(sandbox.id, sandbox.epoch)) co_return;
  parts_.reconciler->notice(sandbox.id, findings_of(sandbox));
}

Task<egress::SecretAnswer> Desk::lend_secrets(SandboxId id, egress::SecretRequest request) {
  if (parts_.options.replica) {
    const auto sandbox = co_await parts_.steps->read(id);
    if (!sandbox) co_return egress::secrets_unavailable("the database is out of reach");
    if (!*sandbox || (*sandbox)->node != node_) {
      co_return egress::secrets_unavailable("the sandbox is not placed on this node");
    }
    std::ignore = co_await parts_.keyring->follow((*sandbox)->project);
  }
  co_return co_await Lender::lend(lender_, std::move(id), std::move(request));
}

Task<Result<std::vector<RuntimeId>>> Desk::runtimes_in_use() {
  return parts_.database->read(&database::list_runtimes_in_use);
}

Task<Result<node::ArchiveAccess>> Desk::access(CheckpointId checkpoint) {
  const auto find = [&](Connection& db) -> Result<ProjectId> {
    TRY_LET(found, require_ready(db, checkpoint));
    // One that was found damaged is tried all the same: the store may have been mended.
    TRY_LET(stored, database::was_completed(db, checkpoint));
    if (!stored) return fail(Code::not_found, "it is not in the pool, and was never uploaded");
    return found.project;
  };
  CO_TRY_LET(project, co_await parts_.database->read(as_holder(node_, checkpoint, find)));
  CO_TRY(co_await parts_.keyring->follow(project));
  CO_TRY_LET(keys, parts_.keyring->keys_of(project, vault::KeyUse::open));
  co_return node::ArchiveAccess{project, keys};
}

Task<Result<bool>> Desk::is_sound(CheckpointId archive) {
  return parts_.database->read(
      [archive](Connection& db) { return database::is_sound(db, archive); });
}

Task<Result<std::vector<CheckpointId>>> Desk::begin(ArchiveName archive,
                                                    std::optional<CheckpointId> root,
                                                    std::vector<CheckpointId> bases) {
  const auto job = [archive, root, bases, now = parts_.options.now()](
                       Connection& db) -> Result<std::vector<CheckpointId>> {
    TRY(database::begin_archive(db, archive, root, now));
    std::vector<CheckpointId> pinned;
    for (const auto& base : bases) {
      TRY_LET(sound, database::is_sound(db, base));
      if (!sound) continue;
      TRY(database::pin_packs_of(db, archive.id, base));
      pinned.push_back(base);
    }
    return pinned;
  };
  return parts_.database->write(as_holder(node_, archive.id, job));
}

Task<Result<std::vector<NamedChunk>>> Desk::find_chunks(CheckpointId archive,
                                                        std::vector<std::string> names) {
  return parts_.database->write_unsynced(
      as_holder(node_, archive, [archive, names = std::move(names)](Connection& db) {
        return database::find_chunks(db, archive, names);
      }));
}

Task<Result<void>> Desk::announce_pack(CheckpointId archive, std::string pack) {
  return parts_.database->write(as_holder(
      node_, archive, [=](Connection& db) { return database::announce_pack(db, archive, pack); }));
}

Task<Result<void>> Desk::record_pack(CheckpointId archive, std::string pack, uint64_t bytes,
                                     std::vector<NamedChunk> chunks) {
  const auto job = as_holder(node_, archive, [=, chunks = std::move(chunks)](Connection& db) {
    return database::record_pack(db, archive, pack, bytes, chunks);
  });
  return require_wanted(parts_.database->write_unsynced(unless_late(pack, job)));
}

Task<Result<void>> Desk::complete(ArchiveName archive, std::vector<std::string> packs,
                                  uint64_t manifest_bytes) {
  const auto job = as_holder(
      node_, archive.id, [=, packs = std::move(packs), now = parts_.options.now()](Connection& db) {
        return database::complete_archive(db, archive.id, packs, manifest_bytes, now);
      });
  return require_wanted(parts_.database->write(unless_late(archive, job)));
}

Task<Result<void>> Desk::report_damage(std::string pack) {
  return parts_.database->write([pack, node = node_](Connection& db) -> Result<void> {
    TRY(check_not_lost(db, node));
    return database::report_damage(db, pack);
  });
}

Task<Result<std::vector<CheckpointId>>> Desk::list_evictable() {
  return parts_.database->read(
      [node = node_](Connection& db) { return database::list_evictable(db, node); });
}

}  // namespace airlock::control

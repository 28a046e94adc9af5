#pragma once

#include <map>
#include <memory>
#include <set>

#include "control/options.h"
#include "node/archive_service.h"
#include "vault/keyring.h"

namespace airlock::control {

// Has checkpoints uploaded, one at a time, and what nothing needs removed from the object store.
// What is to be done is all in the database, so it goes on after a crash.
class Archive final : public node::Catalogue, public std::enable_shared_from_this<Archive> {
 public:
  Archive(std::shared_ptr<database::Database> database, node::ArchiveService& node,
          std::shared_ptr<vault::Keyring> keyring, Options options);

  void start(const Executor& executor);
  Task<void> stop();

  // A checkpoint has come or gone.
  void notice();

  Task<Result<node::ArchiveAccess>> access(CheckpointId checkpoint) override;
  Task<Result<bool>> is_sound(CheckpointId archive) override;
  Task<Result<std::vector<CheckpointId>>> begin(ArchiveName archive,
                                                std::optional<CheckpointId> root,
                                                std::vector<CheckpointId> bases) override;
  Task<Result<std::vector<NamedChunk>>> find_chunks(CheckpointId archive,
                                                    std::vector<std::string> names) override;
  Task<Result<void>> announce_pack(CheckpointId archive, std::string pack) override;
  Task<Result<void>> record_pack(CheckpointId archive, std::string pack, uint64_t bytes,
                                 std::vector<NamedChunk> chunks) override;
  Task<Result<void>> complete(CheckpointId archive, std::vector<std::string> packs,
                              uint64_t manifest_bytes) override;
  Task<Result<void>> report_damage(std::string pack) override;
  Task<Result<std::vector<CheckpointId>>> list_evictable() override;

 private:
  static Task<void> run(std::shared_ptr<Archive> self);
  Task<void> until_stopped();
  Task<void> work();

  // Each gives whether there was anything to do.
  Task<Result<bool>> do_round();
  Task<Result<bool>> collect();
  Task<Result<bool>> upload_next();
  Task<Result<void>> upload(const CheckpointId& id);
  Task<Result<void>> tell_owner(const CheckpointId& id, const Error& failure);

  std::shared_ptr<database::Database> database_;
  node::ArchiveService& node_;
  std::shared_ptr<vault::Keyring> keyring_;
  Options options_;

  std::map<CheckpointId, uint64_t> failures_;  // Of those that wait. The least tried goes first.
  std::set<ProjectId> keyless_;                // Their uploads wait for the key.
  std::set<SandboxId> told_;                   // Of a failure, since the last upload that worked.
  bool noticed_ = false;
  bool running_ = false;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

#pragma once

#include <map>
#include <memory>
#include <set>

#include "control/options.h"
#include "node/archive_service.h"
#include "vault/keyring.h"

namespace airlock::control {

// Has one node's checkpoints uploaded, one at a time, and what nothing needs removed from the
// object store. What is to be done is all in the database, so it goes on after a crash.
class Archive : public std::enable_shared_from_this<Archive> {
 public:
  Archive(std::shared_ptr<database::Database> database, NodeId id, node::ArchiveService& node,
          std::shared_ptr<vault::Keyring> keyring, Options options);

  void start(const Executor& executor);
  Task<void> stop();

  // A checkpoint has come or gone.
  void notice();

  bool collects = false;  // One of each replica's does the removing.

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
  NodeId id_;
  node::ArchiveService& node_;
  std::shared_ptr<vault::Keyring> keyring_;
  Options options_;

  std::map<CheckpointId, uint64_t> failures_;  // Of those that wait. The least tried goes first.
  std::set<ProjectId> keyless_;                // Their uploads wait for the key.
  std::set<SandboxId> told_;                   // Of a failure, since the last upload that worked.
  Deadline next_retry_;
  Deadline next_collection_;
  bool noticed_ = false;
  bool running_ = false;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

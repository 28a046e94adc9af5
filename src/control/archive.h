#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/archive_keys.h"
#include "control/options.h"
#include "node/archive_service.h"

namespace airlock::control {

// Has the node upload the checkpoints that wait for it, one at a time, and remove from the object
// store what nothing uses. Both queues are read from the database, so a restart loses neither.
// Once started, it must be stopped.
class Archive final : public node::Catalogue {
 public:
  Archive(std::shared_ptr<database::Database> database, node::ArchiveService& node,
          std::string key_file, Options options);

  Task<Result<void>> start();
  Task<void> stop();

  // A checkpoint has become ready, or was deleted.
  void notice();

  // Why uploads are failing, if they are.
  std::optional<std::string> trouble() const;

  Task<Result<std::optional<storage::ArchiveKeys>>> begin_upload(node::BeginUpload upload) override;
  Task<Result<std::vector<storage::ChunkName>>> pin_chunks(
      CheckpointId archive, std::vector<storage::ChunkName> names) override;
  Task<Result<void>> announce_object(node::JobId job, std::string key) override;
  Task<Result<void>> record_pack(CheckpointId archive, node::Pack pack) override;
  Task<Result<void>> finish_upload(node::FinishUpload upload) override;
  Task<Result<node::OpenArchive>> open_archive(node::JobId job, CheckpointId archive) override;
  Task<Result<std::vector<CheckpointId>>> list_relatives(CheckpointId id) override;
  Task<Result<std::vector<storage::ChunkName>>> read_index(storage::ChunkName name) override;
  Task<Result<std::vector<node::ChunkPlace>>> locate_chunks(
      std::vector<storage::ChunkName> names) override;
  Task<Result<std::vector<CheckpointId>>> list_uploaded() override;
  Task<void> end_job(node::JobId job) override;

 private:
  // Gives whether there may be more to do at once.
  using Round = Task<Result<bool>> (Archive::*)();
  struct Loop {
    std::string_view doing;
    Round round;
    bool noticed = false;
    std::optional<std::string> failure;
  };
  struct Setback {
    int count = 0;
    Deadline retry_at;
    std::optional<Error> own_fault;  // Not the store's.
  };

  Task<void> run(Loop& loop);
  Task<void> repeat(Loop& loop);
  Task<void> stopping();
  Duration pause_after(int failures) const;

  Task<Result<std::optional<CheckpointId>>> choose_upload();
  Task<Result<bool>> upload_next();

  Task<Result<bool>> collect();
  Task<Result<bool>> remove_dead_objects();
  Task<Result<bool>> compact_a_pack();

  std::shared_ptr<database::Database> database_;
  node::ArchiveService& node_;
  Keyring keyring_;
  Options options_;

  Loop uploads_{"upload checkpoints", &Archive::upload_next};
  Loop collection_{"clear out the object store", &Archive::collect};
  std::map<CheckpointId, Setback> setbacks_;
  std::vector<node::JobId> ended_jobs_;  // The database has yet to hear of them.
  size_t loops_ = 0;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

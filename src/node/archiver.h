#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "node/archive_service.h"
#include "node/shelf.h"
#include "storage/objects/object_store.h"

namespace airlock::node {

struct ArchiveTools;

// Moves checkpoints between the pool and the object store. Once started, it must be stopped.
class Archiver final : public ArchiveService {
 public:
  Archiver(Layout layout, std::shared_ptr<storage::ObjectStore> store,
           std::shared_ptr<Shelf> shelf);
  ~Archiver() override;

  void start(const Executor& executor, Catalogue& catalogue);

  // Cuts short whatever is under way. The catalogue is not called after this.
  Task<void> stop();

  // Brings it into the pool, whole or not at all, unless it is there. The caller has a Hold.
  // Code::not_found if it was never uploaded, Code::conflict if what the store has is not what was
  // uploaded, Code::unavailable if the store is down, Code::no_space if the pool is full.
  Task<Result<void>> fetch(CheckpointId id);
  std::optional<int> percent_fetched(const CheckpointId& id) const;

  // Removes uploaded checkpoints from the pool, until so many bytes are free or none is left.
  Task<void> evict_until_free(uint64_t bytes);

  Task<Result<void>> upload(CheckpointId id) override;
  Task<Result<void>> copy_chunks(std::vector<ChunkPlace> chunks, std::string to) override;
  Task<Result<void>> remove_object(std::string key) override;

 private:
  struct Fetch {
    int percent = 0;
    std::optional<Result<void>> outcome;
  };

  Task<Result<void>> until_stopped(std::function<Task<Result<void>>(JobId)> work);
  Task<void> stopping();
  Task<void> run_fetch(CheckpointId id, std::shared_ptr<Fetch> fetch);
  Task<Result<void>> download_in_turn(JobId job, CheckpointId id, Fetch& fetch);
  Task<Result<void>> evict(JobId job, uint64_t bytes);

  Layout layout_;
  std::shared_ptr<storage::ObjectStore> store_;
  std::shared_ptr<Shelf> shelf_;
  Executor executor_;
  std::unique_ptr<ArchiveTools> tools_;

  std::map<CheckpointId, std::shared_ptr<Fetch>> fetches_;
  std::deque<CheckpointId> lately_wanted_;  // The latest is last.
  std::string eviction_failure_;
  size_t downloads_ = 0;
  size_t jobs_ = 0;
  bool running_ = false;
  Condition changed_;
};

}  // namespace airlock::node

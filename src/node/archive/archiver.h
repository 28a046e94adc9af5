#pragma once

#include <map>
#include <memory>
#include <optional>

#include "node/archive/depot.h"

namespace airlock::node {

// Moves checkpoints between the pool and the object store.
class Archiver final : public ArchiveService {
 public:
  Archiver(Layout layout, std::shared_ptr<storage::ObjectStore> store, std::shared_ptr<Shelf> shelf)
      : depot_{std::move(layout), std::move(store), std::move(shelf)} {}

  // Before any other call. The catalogue must outlive them.
  Task<void> start(Catalogue& catalogue);

  Task<Result<void>> upload(Upload job) override;
  Task<Result<void>> verify(CheckpointId id, ArchiveAccess access) override;
  Task<Result<void>> remove_object(std::string key) override;

  // Returns once the checkpoint, which the caller holds, is in the pool. Code::not_found if it was
  // never uploaded, Code::conflict if a part of it is damaged, missing or swapped.
  Task<Result<void>> fetch(CheckpointId id);
  std::optional<int> percent_fetched(const CheckpointId& id) const;

  // Removes copies of checkpoints that the store is seen to have.
  Task<void> evict_until_free(uint64_t bytes);

 private:
  Task<Result<void>> check_stored(const CheckpointId& id, const ArchiveAccess& access);
  Task<Result<void>> evict(uint64_t bytes);

  Depot depot_;
  Mutex uploading_;
  std::map<CheckpointId, int> fetching_;
  Condition fetched_;
  Deadline next_eviction_;
};

}  // namespace airlock::node

#pragma once

#include <memory>
#include <set>

#include "base/workers.h"
#include "node/archive_service.h"
#include "node/shelf.h"
#include "storage/archive/inventory.h"
#include "storage/objects/object_store.h"

namespace airlock::node {

// A checkpoint that is both in the pool and in the store.
struct Twin {
  std::string folder;
  storage::Inventory inventory;
  Shelf::Hold hold;
};

// What uploads and downloads work with.
struct Depot {
  Layout layout;
  std::shared_ptr<storage::ObjectStore> store;
  std::shared_ptr<Shelf> shelf;
  Catalogue* catalogue = nullptr;
  Workers background{1};  // At a low priority.
  std::set<std::string> packs_seen;

  // Code::conflict if the manifest is missing or damaged.
  Task<Result<storage::Inventory>> load(const ArchiveKeys& keys, const ArchiveName& name);

  // Code::not_found or Code::conflict if either half is not to be had.
  Task<Result<Twin>> open_twin(const ArchiveKeys& keys, const CheckpointId& local,
                               const ArchiveName& name);

  // A template that is booted anew has the same id and other bytes, so its archive is named after
  // these. Code::not_found if it is not in the pool.
  Task<Result<ArchiveName>> archive_of_template(const CheckpointId& root) const;

  // The database cannot know that the store was emptied, or is now another. A pack that is missing
  // is reported, and is Code::conflict.
  Task<Result<void>> check_present(const std::vector<std::string>& packs);
};

}  // namespace airlock::node

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/task.h"

namespace airlock::storage {

struct StoredObject {
  std::string key;
  uint64_t size = 0;
  WallTime written_at;
};

struct ObjectPage {
  std::vector<StoredObject> objects;  // In the store's order, which need not be that of bytes.
  bool more = false;
};

// Named blobs, each written whole. A key is segments of [a-z0-9._-], joined by "/", and must not
// also be the folder of another.
//
// Calls may overlap. Each tries again after a passing fault and ends within a deadline of its own:
// Code::unavailable if the store stayed out of reach, Code::no_space if it is full.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // Replaces any object of that key. It survives a loss of power once this has returned.
  virtual Task<Result<void>> put(std::string key, std::string bytes) = 0;

  // Code::not_found if there is none; Code::too_large if it has more than `limit` bytes.
  virtual Task<Result<std::string>> get(std::string key, size_t limit) = 0;

  // Fewer bytes if the object ends sooner.
  virtual Task<Result<std::string>> get_part(std::string key, uint64_t offset, size_t length) = 0;

  // An object that is not there counts as removed.
  virtual Task<Result<void>> remove(std::string key) = 0;

  // Up to 1,000 keys that start with `prefix` and come after `after`.
  virtual Task<Result<ObjectPage>> list(std::string prefix, std::string after) = 0;
};

}  // namespace airlock::storage

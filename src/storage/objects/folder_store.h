#pragma once

#include <memory>
#include <string>

#include "base/units.h"
#include "storage/objects/object_store.h"

namespace airlock::storage {

// Each object is the file `path`/KEY, so no key can also be the folder of another. Nothing is
// touched before the first call, and folders are made whenever they are missing. It leaves
// `keep_free` bytes of its disk, which the database may be on.
std::shared_ptr<ObjectStore> open_folder_store(std::string path, uint64_t keep_free = 256 * MiB);

}  // namespace airlock::storage

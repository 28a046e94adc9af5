#pragma once

#include <memory>
#include <string>

#include "storage/objects/object_store.h"

namespace airlock::storage {

// Each object is the file `path`/KEY, so no key can also be the folder of another. Nothing is
// touched before the first call, and folders are made whenever they are missing.
std::shared_ptr<ObjectStore> open_folder_store(std::string path);

}  // namespace airlock::storage

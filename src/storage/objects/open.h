#pragma once

#include <memory>

#include "model/layout.h"
#include "model/settings.h"
#include "storage/objects/location.h"
#include "storage/objects/object_store.h"

namespace airlock::storage {

// The store that the settings name. It reads the environment and the host's TLS roots, so call it
// before root is given up. It needs no event loop, and does not touch the store.
Result<std::shared_ptr<ObjectStore>> open_object_store(const Settings& settings,
                                                       const Layout& layout);

}  // namespace airlock::storage

#pragma once

#include <memory>

#include "storage/objects/object_store.h"
#include "storage/objects/s3/bucket.h"
#include "storage/objects/s3/retries.h"

namespace airlock::storage {

// Nothing is sent before the first call. Refused credentials and a missing bucket count as a store
// that is out of reach.
Result<std::shared_ptr<ObjectStore>> open_s3_store(s3::Bucket bucket, s3::Retries retries = {});

}  // namespace airlock::storage

#pragma once

#include <cstdlib>
#include <string>

#include "base/random.h"
#include "storage/objects/s3_store.h"
#include "support/testing.h"

// The S3 server that tests/e2e/with_seaweed.py has started.
namespace airlock::storage {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline std::string seaweed_endpoint() { return variable("AIRLOCK_TEST_S3"); }

// Under a prefix that nothing else uses.
inline s3::Bucket fresh_bucket(const std::string& endpoint = seaweed_endpoint()) {
  const S3Location location{
      .bucket = "airlock", .prefix = "Test/" + random_name(12) + "/", .endpoint = endpoint};
  return must(s3::find_bucket(location, variable));
}

}  // namespace airlock::storage

#define SKIP_WITHOUT_SEAWEED() \
  if (::airlock::storage::seaweed_endpoint().empty()) GTEST_SKIP() << "needs SeaweedFS"

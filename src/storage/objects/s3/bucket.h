#pragma once

#include <string>

#include "storage/objects/location.h"
#include "storage/objects/s3/web_identity.h"

namespace airlock::storage::s3 {

// All that it takes to reach a store's objects.
struct Bucket {
  std::string name;
  std::string prefix;  // Empty, or ends in "/".
  std::string scheme;  // "http://" or "https://".
  std::string host;    // With its port, unless that is the scheme's own.
  std::string path;    // "/NAME", or empty if the host has the name.
  std::string region;
  Credentials credentials;
  std::optional<WebIdentity> web_identity;  // In their place.
};

// Fills in what the location leaves open from the AWS variables, and from nowhere else.
Result<Bucket> find_bucket(const S3Location& location, const Environment& variable);

}  // namespace airlock::storage::s3

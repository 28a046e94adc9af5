#pragma once

#include <functional>
#include <string>

#include "storage/objects/location.h"
#include "storage/objects/s3/signature.h"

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
};

// Gives a variable of the environment, or "" if it is not set.
using Environment = std::function<std::string(const char* name)>;

// Fills in what the location leaves open from the AWS variables, and from nowhere else.
Result<Bucket> find_bucket(const S3Location& location, const Environment& variable);

}  // namespace airlock::storage::s3

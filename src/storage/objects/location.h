#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.h"

namespace airlock::storage {

struct FolderLocation {
  std::string path;
};

// What is left empty here may come from the environment.
struct S3Location {
  std::string bucket;
  std::string prefix;  // Empty, or ends in "/".
  std::string endpoint;
  std::string region;
  std::optional<bool> path_style;
};

using StoreLocation = std::variant<FolderLocation, S3Location>;

// The `object_store` setting: "/a/folder", "file:///a/folder", or
// "s3://bucket/prefix?endpoint=URL&region=NAME&path_style=true". An error quotes none of it.
Result<StoreLocation> parse_store_location(std::string_view text);

}  // namespace airlock::storage

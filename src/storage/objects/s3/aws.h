#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

// How the clients of S3, STS and KMS find their services.
namespace airlock::storage::s3 {

// Gives a variable of the environment, or "" if it is not set.
using Environment = std::function<std::string(const char* name)>;

inline std::string own_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline std::string endpoint_at_aws(std::string_view service, std::string_view region) {
  return fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace airlock::storage::s3

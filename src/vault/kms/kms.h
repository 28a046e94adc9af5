#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/task.h"

namespace airlock::vault {

// Wraps small keys with one that it never gives out. Every call ends within a deadline of its own.
//
// Code::forbidden means revoked, and nothing else does: the service itself has said that this key
// is disabled, deleted, or denied to a caller whose login is good.
class Kms {
 public:
  virtual ~Kms() = default;

  // Gives printable ASCII. Unwrapping needs the same `context`.
  virtual Task<Result<std::string>> wrap(std::string key, std::string plain,
                                         std::string context) = 0;
  virtual Task<Result<std::string>> unwrap(std::string key, std::string wrapped,
                                           std::string context) = 0;
};

// By what comes before the colon in the name of a key: "aws:alias/agents", "vault:transit/agents".
using KeyServices = std::map<std::string, std::shared_ptr<Kms>>;

}  // namespace airlock::vault

#pragma once

#include <string>
#include <vector>

#include "net/address.h"

namespace airlock::cluster {

// Gives the replicas in turn, in an order of its own, so that nodes spread over them. A name may
// stand for many, and is looked up afresh for each round.
class ReplicaFinder {
 public:
  explicit ReplicaFinder(std::vector<std::string> names) : names_(std::move(names)) {}

  Task<Result<net::Address>> next();

 private:
  std::vector<std::string> names_;
  std::vector<net::Address> untried_;
};

}  // namespace airlock::cluster

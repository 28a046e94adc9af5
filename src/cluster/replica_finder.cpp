#include "cluster/replica_finder.h"

#include <algorithm>
#include <random>

namespace airlock::cluster {

Task<Result<net::Address>> ReplicaFinder::next() {
  Error failure{Code::unavailable, "cluster.control names no replica"};
  if (untried_.empty()) {
    for (const auto& name : names_) {
      CO_TRY_LET(address, net::Address::parse(name));
      const auto found = co_await net::addresses_of(address);
      if (found) untried_.insert(untried_.end(), found->begin(), found->end());
      if (!found) failure = found.error();
    }
    std::ranges::shuffle(untried_, std::random_device());
  }
  if (untried_.empty()) co_return Failure(failure);
  const net::Address address = untried_.back();
  untried_.pop_back();
  co_return address;
}

}  // namespace airlock::cluster

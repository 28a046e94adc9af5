#pragma once

#include <list>

#include "gateway/shared.h"

namespace airlock::gateway {

// All of the guest's TCP.
class Tcp {
 public:
  Tcp(Shared& shared, AsyncFd listener) : shared_(shared), listener_(std::move(listener)) {}

  Task<Result<void>> serve();

  // Call it as the rights change. What they no longer allow moves no further byte.
  void reconsider();

 private:
  class Connection;

  Task<void> serve_one(Fd socket);

  Shared& shared_;
  AsyncFd listener_;
  std::list<Connection*> connections_;
  size_t accepted_ = 0;  // And not yet ended.
  Pace accepting_{connections_per_second};
};

}  // namespace airlock::gateway

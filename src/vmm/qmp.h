#pragma once

#include <string>

#include "base/async_fd.h"
#include "base/json.h"

namespace airlock::vmm {

// A connection to QEMU's monitor. The caller sets the deadline.
class Qmp {
 public:
  static Task<Result<Qmp>> greet(Fd socket);

  // Gives QEMU's own words if it refuses.
  Task<Result<void>> execute(std::string command, json::object arguments = {});

 private:
  explicit Qmp(AsyncFd socket) : socket_(std::move(socket)) {}
  Task<Result<json::object>> read_message();

  AsyncFd socket_;
  std::string unread_;
};

}  // namespace airlock::vmm

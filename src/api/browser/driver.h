#pragma once

#include "api/guest.h"

namespace airlock::api::browser {

// The program in a companion that works its Chromium.
class Driver {
 public:
  Driver(Services& services, SandboxId companion) : guest_(services, std::move(companion)) {}

  // The call may hold a value, so it is never an argument or a variable of a process.
  // `load_time` is how long it may rightly wait for a page.
  Task<Result<json::object>> ask(json::object call, std::chrono::seconds load_time);

 private:
  Task<Result<std::string>> exchange(std::string line, Duration limit);

  Guest guest_;
};

}  // namespace airlock::api::browser

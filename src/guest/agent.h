#pragma once

#include <functional>

#include "channel/server.h"
#include "guest/commands/cgroups.h"

namespace airlock::guest {

// What only the init of a VM has, or may do.
struct Machine {
  // Sets the clock, the random state and the host name.
  std::function<Result<void>(const pb::Activate&)> activate;
  std::function<Result<void>(const pb::Trust&)> trust;
  CommandCgroups* cgroups = nullptr;
  std::string environment_socket;  // Its abstract name, if there is to be one.
};

// Answers every call of guest.proto. All its threads are made here, since later there may be no pid
// or memory left for one.
channel::Handler make_agent(const Executor& executor, Machine machine);

}  // namespace airlock::guest

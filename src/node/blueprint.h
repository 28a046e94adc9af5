#pragma once

#include "node/instance.h"

namespace airlock::node {

// A VM that is yet to be launched.
struct Blueprint {
  vmm::Machine machine;
  Source source;
};

}  // namespace airlock::node

#pragma once

#include <memory>

#include "base/task.h"

namespace airlock {

// Keeps descriptors or timers of an event loop between tasks, and may outlive that loop.
class LoopBound {
 public:
  virtual ~LoopBound() = default;

  // The last moment at which they can be destroyed.
  virtual void loop_ends() = 0;
};

void notify_at_loop_end(const Executor& executor, std::weak_ptr<LoopBound> holder);

}  // namespace airlock

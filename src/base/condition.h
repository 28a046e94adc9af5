#pragma once

#include <list>
#include <memory>

#include "base/task.h"

namespace airlock {

// Lets tasks on one loop wait for a change: `while (!ready) co_await changed.wait();`
class Condition {
 public:
  Condition() = default;
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition();

  Task<void> wait();

  // False if the deadline came first.
  Task<bool> wait_until(Deadline deadline);

  // The waiters run later, in the order in which they came.
  void notify_all();

 private:
  struct Waiter;
  std::list<Waiter*> waiters_;
};

// Keeps tasks from interleaving in a stretch of work that suspends.
class Mutex {
 public:
  struct Unlock {
    void operator()(Mutex* mutex) const;
  };
  using Lock = std::unique_ptr<Mutex, Unlock>;

  Task<Lock> lock();

 private:
  bool locked_ = false;
  Condition unlocked_;
};

}  // namespace airlock

#pragma once

#include <functional>
#include <memory>

#include "base/condition.h"
#include "model/layout.h"
#include "supervisor/client.h"

namespace airlock::storage {

// Watches the pool's free space, and has it grown before it runs out.
class Room : public std::enable_shared_from_this<Room> {
 public:
  // Gives up what can be had again, until so many bytes are free.
  using Evict = std::function<Task<void>(uint64_t)>;

  Room(Layout layout, std::shared_ptr<supervisor::Client> supervisor, Evict evict)
      : layout_(std::move(layout)), supervisor_(std::move(supervisor)), evict_(std::move(evict)) {}

  void start(const Executor& executor) { spawn(executor, watch(shared_from_this())); }
  Task<void> stop();

  // Code::no_space, saying why the pool cannot grow, if it was too full at the last look.
  Result<void> check() const;

  // Looks now, and grows the pool if it should and can, or else evicts.
  Task<void> refresh();

 private:
  static Task<void> watch(std::shared_ptr<Room> self);

  Layout layout_;
  std::shared_ptr<supervisor::Client> supervisor_;
  Evict evict_;
  uint64_t free_ = UINT64_MAX;
  std::string obstacle_;
  bool stopped_ = false;
  Mutex looking_;
};

}  // namespace airlock::storage

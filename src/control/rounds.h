#pragma once

#include <functional>
#include <string>

#include "base/condition.h"

namespace airlock::control {

// Work that is repeated in the background. Call stop() before this, or what it uses, is destroyed.
class Rounds {
 public:
  using Round = std::function<Task<Result<void>>()>;

  // A failure is logged after `purpose`, once for as long as it stays the same.
  explicit Rounds(std::string purpose) : purpose_(std::move(purpose)) {}

  // The pause comes first.
  void repeat(const Executor& executor, Duration pause, Round round);
  // Waits for those that are under way.
  Task<void> stop();
  bool is_stopped() const { return stopped_; }

 private:
  Task<void> run(Duration pause, Round round);

  std::string purpose_;
  size_t loops_ = 0;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control

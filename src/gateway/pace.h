#pragma once

#include <algorithm>

#include "base/task.h"

namespace airlock::gateway {

// A token bucket that may be overdrawn: spend, then wait before the next time.
class Pace {
 public:
  // A rate of 0 is no limit.
  explicit Pace(double per_second = 0, Duration burst = 1s) : rate_(per_second), burst_(burst) {}

  void spend(size_t amount, Deadline now = steady_now()) {
    if (rate_ == 0) return;
    const std::chrono::duration<double> cost(static_cast<double>(amount) / rate_);
    paid_at_ = std::max(paid_at_, now) + std::chrono::duration_cast<Duration>(cost);
  }

  bool is_overdrawn(Deadline now = steady_now()) const { return paid_at_ > now + burst_; }

  Task<void> wait() const {
    if (is_overdrawn()) co_await sleep_until(paid_at_ - burst_);
  }

 private:
  double rate_;
  Duration burst_;
  Deadline paid_at_;
};

}  // namespace airlock::gateway

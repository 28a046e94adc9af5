#pragma once

#include <algorithm>
#include <deque>

#include "base/clock.h"

namespace airlock {

// How many warm VMs a template's recent creates call for: one for each but the first, so that a
// template that is used once costs nothing.
class Demand {
 public:
  static constexpr Duration memory = std::chrono::minutes(10);

  explicit Demand(size_t limit) : limit_(limit) {}

  void record_create(Deadline now) {
    creates_.push_back(now);
    if (creates_.size() > limit_ + 1) creates_.pop_front();
  }

  bool is_over(Deadline now) const { return recent(now) == 0; }
  size_t wanted(Deadline now) const { return std::max<size_t>(recent(now), 1) - 1; }

 private:
  size_t recent(Deadline now) const {
    return creates_.end() - std::upper_bound(creates_.begin(), creates_.end(), now - memory);
  }

  size_t limit_;
  std::deque<Deadline> creates_;
};

}  // namespace airlock

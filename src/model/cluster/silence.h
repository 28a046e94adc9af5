#pragma once

#include <cstdint>
#include <optional>

#include "base/clock.h"

namespace airlock {

// A node renews its lease four times in each, and counts it from before it asked.
inline Duration renewal_interval(Duration lease) { return lease / 4; }

// From then on its gateways pass nothing, even if its clock is a third slower than ours.
inline Duration time_until_lost(Duration lease) { return lease + lease / 2; }

// How long a counter that another process raises has been seen to stand still. No clock of theirs
// is trusted, and only unbroken watching counts: after an outage, start a new one.
class Silence {
 public:
  // The counter was read between these two times.
  void observe(int64_t beat, Deadline asked_at, Deadline answered_at) {
    if (beat != beat_) since_ = answered_at;
    beat_ = beat;
    until_ = asked_at;
  }

  Duration length() const { return until_ > since_ ? until_ - since_ : Duration(); }

 private:
  std::optional<int64_t> beat_;
  Deadline since_;
  Deadline until_;
};

// When most nodes fall silent at once, the fault is more likely on our side.
inline bool may_give_up_nodes(size_t silent, size_t all) { return 2 * silent <= all; }

}  // namespace airlock

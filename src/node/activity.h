#pragma once

#include <memory>

#include "channel/stream.h"

namespace airlock::node {

// When a sandbox was last in use.
class Activity : public std::enable_shared_from_this<Activity> {
 public:
  // It is in use for as long as the stream lives.
  std::unique_ptr<channel::Stream> track(std::unique_ptr<channel::Stream> stream,
                                         bool is_visit = false);
  size_t visits() const { return visits_; }
  void touch() { last_use_ = steady_now(); }

  Deadline last_use() const { return streams_ > 0 ? steady_now() : last_use_; }

 private:
  class Tracked;

  size_t streams_ = 0;
  size_t visits_ = 0;
  Deadline last_use_ = steady_now();
};

}  // namespace airlock::node

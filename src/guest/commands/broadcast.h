#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "base/condition.h"
#include "channel/stream.h"

namespace airlock::guest {

// Hands one command's output to everybody who listens at the time, at the pace of the slowest. One
// who has stopped altogether is cut off, but only if another is kept waiting by it.
class Broadcast {
 public:
  // Must not outlive the broadcast.
  class Listener {
   public:
    explicit Listener(Broadcast& broadcast);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    // Gives nothing once the broadcast is closed and all has been taken.
    Task<Result<std::optional<channel::Frame>>> next();

   private:
    friend Broadcast;
    bool is_full() const;
    void append(channel::FrameKind kind, std::string_view bytes);

    Broadcast& broadcast_;
    std::deque<channel::Frame> backlog_;
    size_t backlog_bytes_ = 0;
    Deadline stalled_at_;  // If it is still full by then.
    bool cut_off_ = false;
  };

  Task<void> wait_for_room();

  // Never waits, and never drops anything that somebody listens to.
  void publish(channel::FrameKind kind, std::string_view bytes);

  // What is published from now on is dropped.
  void close();

 private:
  std::vector<Listener*> listeners_;
  Condition published_;
  Condition taken_;
  bool closed_ = false;
};

}  // namespace airlock::guest

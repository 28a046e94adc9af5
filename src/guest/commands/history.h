#pragma once

#include <deque>
#include <string>

#include "base/clock.h"
#include "channel/guest.pb.h"

namespace airlock::guest {

bool is_selected(const pb::ProcessSelector& selector, uint32_t pid, const std::string& tag);

// All that is kept of commands that have ended: a bounded log, and a bounded, short-lived record.
class History {
 public:
  struct Ended {
    uint32_t pid = 0;
    std::string tag;
    pb::ProcessEnded ending;
    Deadline forgotten_at;
  };

  void record_start(const pb::Process& process);
  void record_end(const pb::Process& process, const pb::ProcessEnded& ending, Deadline now);

  // The newest that matches, or null.
  const Ended* find(const pb::ProcessSelector& selector, Deadline now) const;
  pb::Log log() const;

 private:
  void write(bool warning, std::string message);

  std::deque<Ended> ended_;
  std::deque<pb::Log::Line> lines_;
};

}  // namespace airlock::guest

#pragma once

#include <map>
#include <memory>
#include <string>

#include "guest/caller.h"
#include "guest/replies.h"

namespace airlock::guest {

// The watch calls of guest.proto.
class Watches {
 public:
  Task<Result<void>> stream_events(Stream& stream, Identity identity, const pb::Watch& call);

  Task<Result<void>> create_watcher(Stream& stream, Identity identity, const pb::Watch& call);
  // Gives the oldest events, as many as one reply holds.
  Task<Result<void>> drain_watcher(Stream& stream, const pb::Watcher& call);
  Task<Result<void>> remove_watcher(Stream& stream, const pb::Watcher& call);

 private:
  class Watcher;

  Result<void> check_room() const;
  Result<std::shared_ptr<Watcher>> find(const std::string& id) const;

  size_t calls_under_way_ = 0;  // Those that hold a watch which is not in `watchers_`.
  std::map<std::string, std::shared_ptr<Watcher>> watchers_;
};

}  // namespace airlock::guest

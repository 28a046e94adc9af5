#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/fd.h"
#include "guest/caller.h"

namespace airlock::guest {

// Turns inotify's events for one folder into ours. It touches the filesystem, so it blocks, but it
// never waits for an event.
class FolderWatch {
 public:
  static Result<FolderWatch> arm(const pb::Identity& identity, const pb::Watch& call);

  // Readable when there is more after an empty batch.
  int fd() const { return inotify_.get(); }

  // Once events have been lost, and those before them given, it fails for good.
  Result<pb::FileEvents> next_batch();

 private:
  enum class Contents { known, new_to_us };
  struct Change {
    std::string name;
    pb::FileEvents::Type type;
  };

  FolderWatch(Fd inotify, Target target, const pb::Watch& call);

  Result<bool> read_changes();
  Result<void> translate(int watch, uint32_t mask, uint32_t cookie, const std::string& leaf);
  bool is_of_draft(uint32_t mask, uint32_t cookie, const std::string& folder,
                   const std::string& leaf);
  Result<void> add_tree(const std::string& top, Contents contents);
  void drop_tree(const std::string& top);
  Result<void> note(std::string name, pb::FileEvents::Type type);
  Failure overflow() const;

  Fd inotify_;
  Target target_;
  bool recursive_;
  bool include_entry_;
  std::map<int, std::string> folders_;  // Names are relative to the target, which is "".
  std::deque<uint32_t> draft_moves_;
  std::deque<Change> changes_;
  std::optional<Error> failure_;
};

}  // namespace airlock::guest

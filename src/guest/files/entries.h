#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "guest/caller.h"

// Describes what is in the filesystem. All of this blocks.
namespace airlock::guest {

Result<pb::Entry> describe(const std::string& path, const Accounts& accounts);

// Follows a link. Code::invalid_argument for anything but a folder.
Result<void> require_folder(const std::string& path);

// Walks a folder depth first, by name. It follows no link below the top.
class Listing {
 public:
  static Result<Listing> open(Target target, uint32_t depth);

  bool finished() const { return levels_.empty(); }
  Result<pb::Entries> next_batch();

 private:
  struct Level {
    std::string folder;
    std::vector<std::string> names;
    size_t next = 0;
  };

  Listing(Accounts accounts, uint32_t depth) : accounts_(std::move(accounts)), depth_(depth) {}
  Result<void> enter(const std::string& folder);

  Accounts accounts_;
  uint32_t depth_;
  std::vector<Level> levels_;
};

}  // namespace airlock::guest

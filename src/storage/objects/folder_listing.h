#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "storage/objects/object_store.h"

namespace airlock::storage {

// Lists the files beneath a folder as keys, a page at a time. It blocks, and is for one thread at a
// time.
//
// A folder can only be read whole, so a large one is remembered from one page to the next.
class FolderListing {
 public:
  explicit FolderListing(std::string root) : root_(std::move(root)) {}

  Result<ObjectPage> page(const std::string& prefix, const std::string& after);

  // Keeps what is remembered complete. What has been removed is noticed without help.
  void note_new(const std::string& key);

 private:
  // Whole keys. A folder's ends in "/", which sorts it where its contents belong.
  using Entries = std::set<std::string>;
  struct Remembered {
    std::shared_ptr<Entries> entries;
    Deadline until;
  };

  Result<std::shared_ptr<Entries>> entries_of(const std::string& folder);
  Result<void> walk(const std::string& folder, const std::string& prefix, const std::string& after,
                    ObjectPage& page);

  std::string root_;
  std::map<std::string, Remembered> remembered_;
};

}  // namespace airlock::storage

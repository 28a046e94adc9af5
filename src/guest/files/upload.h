#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "guest/caller.h"
#include "guest/files/metadata.h"

namespace airlock::guest {

// A draft has such a name for the instant before it takes the place of a file.
inline constexpr std::string_view draft_prefix = ".airlock-draft-";

// A file being written. The bytes go to a draft with no name, so nothing shows until commit(), and
// nothing is left if that never comes. What cannot have a draft (a FIFO, a device, a file of /proc)
// is written directly. All of this blocks.
class Upload {
 public:
  static Result<Upload> begin(Target target, const Metadata& metadata);

  const std::string& path() const { return target_.path; }

  // Where the bytes go. A FIFO or a device is non-blocking.
  int fd() const { return file_.get(); }

  // Returns once the file is on the disk.
  Result<pb::Entry> commit();

 private:
  Upload(Target target, Metadata metadata)
      : target_(std::move(target)), metadata_(std::move(metadata)) {}

  Result<void> open();
  Result<void> open_directly(const std::string& path, int flags);
  Result<void> publish();
  Result<void> link_draft(const std::string& path) const;
  Result<void> replace() const;
  Result<void> copy_over(const Fd& file) const;
  Result<void> settle_in_place(int file) const;

  Target target_;
  Metadata metadata_;
  std::string destination_;  // The target, with links followed.
  Fd file_;
  bool is_draft_ = false;
};

}  // namespace airlock::guest

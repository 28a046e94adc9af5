#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace airlock::guest {

inline constexpr size_t max_archive_entries = 1'000'000;

enum class Archive {
  // Of an image: it keeps owners, removes what its whiteouts name, and may write through links,
  // which start at the root that it is unpacked into.
  layer,
  // A user's files: nothing in it may lead through a link, or be a device.
  files,
};

// Unpacks a tar, plain or compressed with gzip or zstd, and reads `input` to its end. It refuses an
// entry that points outside `root`, and an archive whose files come to more than `room` bytes.
Result<void> unpack(int input, const std::string& root, Archive kind, uint64_t room);

}  // namespace airlock::guest

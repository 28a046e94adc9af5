#pragma once

#include <cstdint>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace airlock::storage {

// A stretch of a file that is not a hole.
struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t physical = 0;  // Where it lies on the device, if `located`.
  bool located = false;   // Not so if it is compressed, inline or not yet written out.
  bool shared = false;    // With another file, by a reflink.
};

// In the order of their offsets. Blocks.
Result<std::vector<Extent>> list_extents(const Fd& file);

// What removing the file would free. Blocks.
Result<uint64_t> unshared_bytes(const std::string& path);

}  // namespace airlock::storage

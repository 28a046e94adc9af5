#pragma once

#include <bitset>
#include <cstdint>
#include <string>

#include "base/fd.h"

namespace airlock::vmm {

// The parts of its memory that a guest has used since its restore, and so will want first after the
// next. A reflink shares no page cache, so each would otherwise stop the guest for a read.
// It is only a hint, and nothing fails without it.
class WorkingSet {
 public:
  explicit WorkingSet(uint64_t memory_bytes);

  void add(uint64_t offset) { parts_.set(offset / part_bytes_); }

  // As an extended attribute. Blocks.
  void attach_to(const Fd& memory) const;

  // Starts to read what is attached to that file into the page cache. Blocks.
  static void prefetch(const std::string& memory);

 private:
  static constexpr size_t part_count = 16384;

  uint64_t part_bytes_;
  std::bitset<part_count> parts_;
};

}  // namespace airlock::vmm

#include "vmm/working_set.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "base/file.h"
#include "base/units.h"

namespace airlock::vmm {
namespace {

constexpr auto attribute = "user.airlock.working-set";

// More would take the disk from the guest, which by then runs.
constexpr uint64_t max_prefetched_bytes = 128 * MiB;

// Of one piece of advice, the kernel reads no more than its window for reading ahead.
constexpr uint64_t max_advised_bytes = 1 * MiB;

}  // namespace

WorkingSet::WorkingSet(uint64_t memory_bytes)
    : part_bytes_(std::max<uint64_t>((memory_bytes + part_count - 1) / part_count, 1)) {}

void WorkingSet::attach_to(const Fd& memory) const {
  fsetxattr(memory.get(), attribute, &parts_, sizeof parts_, 0);
}

void WorkingSet::prefetch(const std::string& memory) {
  const auto file = open_file(memory, O_RDONLY);
  if (!file) return;
  WorkingSet set(file_size(file->get()).value_or(0));
  if (fgetxattr(file->get(), attribute, &set.parts_, sizeof set.parts_) != sizeof set.parts_)
    return;
  uint64_t fetched = 0;
  for (size_t part = 0; part < part_count && fetched < max_prefetched_bytes;) {
    const uint64_t offset = part * set.part_bytes_;
    uint64_t length = 0;
    for (; part < part_count && set.parts_[part] && length < max_advised_bytes; ++part) {
      length += set.part_bytes_;
    }
    if (length == 0) {
      ++part;
      continue;
    }
    posix_fadvise(file->get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                  POSIX_FADV_WILLNEED);
    fetched += length;
  }
}

}  // namespace airlock::vmm

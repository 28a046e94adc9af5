#include "vmm/working_set.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include <thread>

#include "base/clock.h"
#include "base/units.h"
#include "support/testing.h"

namespace airlock::vmm {
namespace {

constexpr uint64_t size = 8 * MiB;

bool is_cached(const Fd& file, uint64_t offset) {
  void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file.get(), static_cast<off_t>(offset));
  unsigned char state = 0;
  EXPECT_EQ(mincore(page, 1, &state), 0);
  munmap(page, 1);
  return (state & 1) != 0;
}

TEST(WorkingSet, WhatWasUsedIsReadAheadAndNothingElse) {
  const TemporaryFolder folder;
  const auto path = folder / "memory";
  must(replace_file(path, std::string(size, 'x'), 0600, Durability::survives_power_loss));
  const Fd file = must(open_file(path, O_RDWR));
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (is_cached(file, 0) || fsetxattr(file.get(), "user.probe", "", 0, 0) != 0) {
    GTEST_SKIP() << "/tmp is in memory, or has no extended attributes";
  }
  WorkingSet::prefetch(path);
  WorkingSet::prefetch(folder / "absent");

  WorkingSet used(size);
  const auto offsets = {uint64_t{0}, 3 * MiB, size - 4 * KiB};
  for (const uint64_t offset : offsets) used.add(offset);
  used.attach_to(file);
  WorkingSet::prefetch(path);

  const Deadline deadline = deadline_in(30s);
  for (const uint64_t offset : offsets) {
    while (!is_cached(file, offset) && steady_now() < deadline) std::this_thread::sleep_for(1ms);
    EXPECT_TRUE(is_cached(file, offset)) << offset;
  }
  EXPECT_FALSE(is_cached(file, 2 * MiB));
  EXPECT_FALSE(is_cached(file, 5 * MiB));
}

}  // namespace
}  // namespace airlock::vmm

#include "base/units.h"
#include "vmm/rig.h"

namespace airlock {
namespace {

uint64_t private_memory_of(pid_t pid) {
  constexpr std::string_view key = "RssAnon:";
  const auto status = must(read_file(fmt::format("/proc/{}/status", pid)));
  return std::stoull(status.substr(status.find(key) + key.size())) * KiB;
}

}  // namespace

VMM_TEST(TheGuestHasAnEntropyDeviceAndADiskThatTakesFlushes) {
  const auto guest = co_await rig.restore();
  EXPECT_EQ(co_await sh(guest, "head -c 64 /dev/hwrng | wc -c"), "64\n");
  EXPECT_EQ(co_await sh(guest, "cat /sys/dev/block/$(mountpoint -d /)/queue/write_cache"),
            "write back\n");
}

VMM_TEST(ARestoredVmKeepsToTodaysDiskLimit) {
  rig.limit_disks({.bytes_per_second = 0, .operations_per_second = 100});
  const auto guest = co_await rig.restore();
  const auto began = steady_now();
  co_await sh(guest, "dd if=/dev/zero of=/file bs=4k count=500 oflag=direct");
  // A slow host can only lengthen this. The first second's worth may come as a burst.
  EXPECT_GE(steady_now() - began, 4s);
}

VMM_TEST(MemoryThatTheGuestFreesGoesBackToTheHost) {
  if (rig.base().backend != Backend::firecracker) {
    co_return [] { GTEST_SKIP() << "only Firecracker has free-page reporting"; }();
  }
  const auto guest = co_await rig.restore();
  co_await sh(guest, "head -c 128M /dev/zero >/dev/shm/ballast");
  const auto full = private_memory_of(rig.pid_of(guest));
  co_await sh(guest, "rm /dev/shm/ballast");
  const auto deadline = patient_deadline(30s);
  while (private_memory_of(rig.pid_of(guest)) > full - 32 * MiB && steady_now() < deadline) {
    co_await sleep_for(100ms);
  }
  EXPECT_LE(private_memory_of(rig.pid_of(guest)), full - 32 * MiB);

  co_await sh(guest, "head -c 16M /dev/urandom >/dev/shm/reused");
  const auto clone = co_await rig.restore(must(co_await rig.checkpoint(guest)));
  EXPECT_EQ(co_await sh(clone, "md5sum /dev/shm/reused"),
            co_await sh(guest, "md5sum /dev/shm/reused"));
}

}  // namespace airlock

#include "supervisor/initramfs.h"

#include <gtest/gtest.h>

namespace airlock::supervisor {
namespace {

TEST(Initramfs, EndsBelowTheAcpiTablesWhateverItsSize) {
  constexpr size_t page = 4096, memory = 1 << 30;
  for (size_t size = 1; size <= page; size += 61) {
    const std::string init(size, 'x');
    const auto packed = pack_initramfs("mods", init);
    const size_t where_qemu_loads_it = (memory - 1 - packed.size()) / page * page;
    EXPECT_LE(where_qemu_loads_it + packed.size(), memory - page) << size;
    EXPECT_TRUE(packed.starts_with("mods070701"));
    EXPECT_NE(packed.find(init), std::string::npos);
  }
}

}  // namespace
}  // namespace airlock::supervisor

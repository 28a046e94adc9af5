#include "cli/data_removal.h"

#include <filesystem>

#include "support/testing.h"

namespace airlock::cli {
namespace {

TEST(DataRemoval, TakesOnlyItsOwnFromAPoolWithOtherUses) {
  for (const bool is_linked : {false, true}) {
    const TemporaryFolder data;
    const TemporaryFolder disk;
    const Layout layout{data.path()};
    if (is_linked) std::filesystem::create_symlink(disk.path(), layout.pool());
    for (const auto& folder : {layout.state(), layout.images(), layout.checkpoints(), layout.vms(),
                               layout.set_aside(), layout.pool() + "/photos"}) {
      std::filesystem::create_directories(folder + "/inner");
    }
    must(remove_data(layout));
    EXPECT_THAT(must(list_folder(layout.root)), testing::ElementsAre("pool"));
    EXPECT_THAT(must(list_folder(layout.pool())), testing::ElementsAre("photos"));
  }
}

TEST(DataRemoval, TellsAssetsFromFilesThatAreNamedLikeThem) {
  for (const auto* name : {"base-0123456789ab", "runtime-0123456789ab.x7k2mq.draft",
                           "code-interpreter-v1-0123456789ab.old"}) {
    EXPECT_TRUE(is_cached_asset(name)) << name;
  }
  for (const auto* name : {"base-installation", "base-0123456789ab.tar", "base-0123456789abc",
                           "other-0123456789ab", "0123456789ab", "base.old", ""}) {
    EXPECT_FALSE(is_cached_asset(name)) << name;
  }
}

}  // namespace
}  // namespace airlock::cli

#include "guest/system/trust.h"

#include "support/testing.h"

namespace airlock::guest {
namespace {

TEST(Trust, ReplacesOurEarlierAuthorityAndKeepsTheOthers) {
  const TemporaryFolder root;
  const std::string bundle = root.path() + std::string(trust_bundle);
  must(install_trust(root.path(), "first\n"));
  must(write_existing(bundle, "public\nfirst\nprivate"));
  for (int time = 0; time < 2; ++time) must(install_trust(root.path(), "second\n"));
  EXPECT_EQ(must(read_file(bundle)), "public\nprivate\nsecond\n");
}

}  // namespace
}  // namespace airlock::guest

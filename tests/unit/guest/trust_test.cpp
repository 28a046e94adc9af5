#include "guest/system/trust.h"

#include <filesystem>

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

std::string pem(std::string_view name) {
  return fmt::format("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", name);
}

TEST(Trust, KeepsTheRootsThatAnImageHasElsewhere) {
  const TemporaryFolder root;
  const std::string store = root / "etc/pki/tls/certs/ca-bundle.crt";
  std::filesystem::create_directories(parent_of(store));
  must(replace_file(store, "# A\n" + pem("a"), 0644, Durability::survives_process));
  must(install_trust(root.path(), pem("first")));
  must(lend_roots(root.path(), pem("host")));
  must(write_existing(store, must(read_file(store)) + pem("b")));
  must(install_trust(root.path(), pem("second")));
  const std::string all = pem("a") + pem("b") + pem("second");
  EXPECT_EQ(must(read_file(root.path() + std::string(trust_bundle))), all);
  EXPECT_EQ(must(read_file(store)), "# A\n" + all);
}

TEST(Trust, AnImageWithNoRootsGetsTheHosts) {
  const TemporaryFolder root;
  must(install_trust(root.path(), pem("first")));
  must(lend_roots(root.path(), pem("host")));
  must(install_trust(root.path(), pem("second")));
  EXPECT_EQ(must(read_file(root.path() + std::string(trust_bundle))), pem("host") + pem("second"));
}

}  // namespace
}  // namespace airlock::guest

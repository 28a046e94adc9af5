#include "vmm/choice.h"

#include "support/testing.h"
#include "vmm/written_pages.h"

namespace airlock::vmm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum Backend;

const Firecracker installed{"/usr/bin", "1.17.0"};
const HostFacts full_host{{}, installed};
const HostFacts without_firecracker{{}, fail(Code::not_found, "Firecracker is not installed")};
const HostFacts without_kvm{fail(Code::unsupported, "there is no /dev/kvm"), installed};

std::vector<Backend> order(const HostFacts& facts, const Settings& settings = {}) {
  std::vector<Backend> backends;
  for (const auto& choice : must(rank_backends(facts, settings)))
    backends.push_back(choice.backend);
  return backends;
}

TEST(Choice, PrefersFirecrackerThenKvmThenEmulation) {
  EXPECT_THAT(order(full_host), ElementsAre(firecracker, qemu_kvm, qemu_emulated));
  EXPECT_THAT(order(without_firecracker), ElementsAre(qemu_kvm, qemu_emulated));
  EXPECT_THAT(order(without_kvm), ElementsAre(qemu_emulated));
}

TEST(Choice, SaysWhatTheHostLacks) {
  EXPECT_THAT(must(rank_backends(without_firecracker, {}))[0].reason, HasSubstr("not installed"));
  EXPECT_THAT(must(rank_backends(without_kvm, {}))[0].reason, HasSubstr("no /dev/kvm"));
}

TEST(Choice, NeverEmulatesWhenKvmIsRequired) {
  EXPECT_THAT(order(full_host, {.require_kvm = true}), ElementsAre(firecracker, qemu_kvm));
  EXPECT_THAT(rank_backends(without_kvm, {.require_kvm = true}),
              FailsWith(Code::unsupported, "require_kvm"));
}

TEST(Choice, NeverFallsBackFromAVmmThatWasNamed) {
  const Settings named{.vmm = VmmPreference::firecracker};
  EXPECT_THAT(order(full_host, named), ElementsAre(firecracker));
  EXPECT_THAT(rank_backends(without_kvm, named), FailsWith(Code::unsupported, "needs KVM"));
  EXPECT_THAT(rank_backends(without_firecracker, named),
              FailsWith(Code::not_found, "not installed"));
  EXPECT_THAT(order(full_host, {.vmm = VmmPreference::qemu}), ElementsAre(qemu_kvm, qemu_emulated));
}

TEST(Choice, TakesFirecrackerFromOneSeventeenOn) {
  EXPECT_EQ(must(parse_firecracker_version("Firecracker v1.17.0-dev\n\nmore\n")), "1.17.0-dev");
  EXPECT_EQ(must(parse_firecracker_version("Firecracker v2.0.0\n")), "2.0.0");
  EXPECT_THAT(parse_firecracker_version("Firecracker v1.9.1\n"),
              FailsWith(Code::unsupported, "older"));
  EXPECT_THAT(parse_firecracker_version(""), FailsWith(Code::unsupported, "printed"));
}

TEST(WrittenPages, AreLookedForOnlyInAMappingOfTheWholeFile) {
  const auto* maps =
      "7f0000000000-7f0000001000 r--p 00000000 00:2a 7    /checkpoint/memory\n"
      "7f1000000000-7f1040000000 rw-p 00000000 00:00 0 \n"
      "7f2000000000-7f2040000000 rw-p 00000000 00:2a 7    /checkpoint/memory\n";
  EXPECT_EQ(must(find_mapping(maps, "/checkpoint/memory", 1 << 30)), 0x7f2000000000);
  EXPECT_THAT(find_mapping(maps, "/checkpoint/memory", 1 << 20),
              FailsWith(Code::internal, "not mapped"));
}

}  // namespace
}  // namespace airlock::vmm

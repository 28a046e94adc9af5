#include "model/cluster/placement.h"
#include "model/cluster/silence.h"
#include "model/quota.h"
#include "support/testing.h"

namespace airlock {
namespace {

struct Placement : testing::Test {
  std::string chosen(const Need& need) {
    const std::vector<Candidate> all = {{&ids[0], &a}, {&ids[1], &b}};
    const auto node = place(all, need);
    return node ? node->str() : node.error().message;
  }

  std::vector<NodeId> ids = {must(NodeId::parse("a")), must(NodeId::parse("b"))};
  NodeStatus a{.memory_capacity_mib = 100, .machines = {"old"}, .runtimes = {"r"}};
  NodeStatus b{.memory_capacity_mib = 90, .machines = {"old", "new"}, .runtimes = {"r"}};
};

TEST_F(Placement, PrefersAWarmVmThenACopyThenRoom) {
  b.stock["t"] = 1;
  EXPECT_EQ(chosen({.stock = "t", .holders = {ids[0]}}), "b");
  EXPECT_EQ(chosen({.stock = "t", .holders = {ids[0]}}), "a");
  EXPECT_EQ(chosen({.holders = {ids[1]}}), "b");
  EXPECT_EQ(chosen({.memory_mib = 20}), "a");
  EXPECT_EQ(chosen({.memory_mib = 20}), "b");
}

TEST_F(Placement, RoomComesBeforeWarmthAndANodeThatSeemsFullIsStillAsked) {
  b.stock["t"] = 5;
  EXPECT_EQ(chosen({.memory_mib = 95, .stock = "t"}), "a");
  EXPECT_EQ(chosen({.memory_mib = 95}), "b");
  EXPECT_EQ(chosen({.tried = ids}), "no node is ready");
}

TEST_F(Placement, MemoryNeedsItsMachineAndWhatIsNotUploadedItsHolder) {
  EXPECT_EQ(chosen({.holders = {ids[0]}, .machine = "new", .runtime = "r"}), "b");
  EXPECT_EQ(chosen({.holders = {ids[1]}, .machine = "old", .runtime = "r"}), "b");
  EXPECT_THAT(chosen({.machine = "new", .runtime = "s"}), testing::HasSubstr("from the disk"));
  EXPECT_EQ(chosen({.memory_mib = 95, .holders = {ids[1]}, .only_holders = true}), "b");
  EXPECT_THAT(chosen({.only_holders = true}), testing::HasSubstr("not uploaded"));
}

// The database knows no machine of a checkpoint that was taken before schema 8.
TEST_F(Placement, MemoryOfAnUnknownMachineStillNeedsItsRuntime) {
  b.runtimes.emplace_back("earlier");
  EXPECT_EQ(chosen({.holders = {ids[0]}, .runtime = "earlier"}), "b");
  EXPECT_THAT(chosen({.runtime = "s"}), testing::HasSubstr("needs the runtime s, and no node"));
}

TEST(Silence, CountsOnlyWhatIsCertain) {
  const auto at = [](int seconds) { return Deadline(std::chrono::seconds(seconds)); };
  Silence silence;
  silence.observe(7, at(100), at(103));
  EXPECT_EQ(silence.length(), 0s);
  silence.observe(7, at(110), at(150));
  EXPECT_EQ(silence.length(), 7s);
  // A database that has gone back in time is news too.
  silence.observe(6, at(151), at(152));
  EXPECT_EQ(silence.length(), 0s);

  EXPECT_TRUE(may_give_up_nodes(1, 2));
  EXPECT_FALSE(may_give_up_nodes(1, 1));
  EXPECT_FALSE(may_give_up_nodes(2, 3));
}

TEST(Quota, LetsThroughSoManyCreatesASecond) {
  std::chrono::microseconds paid{};
  const auto creates = [&](int64_t ms, size_t count) {
    const auto after = pay_for_creates(2, count, paid, from_unix_ms(10'000 + ms));
    paid = after.value_or(paid);
    return after.has_value();
  };
  EXPECT_TRUE(creates(0, 1));
  EXPECT_TRUE(creates(0, 1));
  EXPECT_FALSE(creates(499, 1));
  EXPECT_TRUE(creates(500, 10));
  EXPECT_FALSE(creates(5499, 1));
  EXPECT_TRUE(creates(5500, 1));
  EXPECT_THAT(pay_for_creates(0, 1, {}, from_unix_ms(1)), FailsWith(Code::exhausted, "0 creates"));
}

}  // namespace
}  // namespace airlock

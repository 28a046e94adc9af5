#include "guest/caller.h"
#include "guest/commands/history.h"
#include "guest/limits.h"
#include "guest/metrics.h"
#include "guest/system/counters.h"
#include "support/testing.h"

namespace airlock::guest {
namespace {

Accounts sample_accounts() {
  return {
      "broken line\nada:x:1000:1000::/home/ada:/bin/sh\nodd:x:4294967295:1::/:/bin/sh\n",
      "ada:x:1000:\nsudo:x:27:bob,ada\nvideo:x:44:adam\n",
  };
}

TEST(Accounts, AUserIsInTheGroupsThatNameThemExactly) {
  const Accounts accounts = sample_accounts();
  EXPECT_THAT(accounts.groups_of(must(accounts.find("ada"))), testing::ElementsAre(1000, 27));
}

TEST(Accounts, RootNeedsNoEntryAndAnUnknownIdIsItsNumber) {
  const Accounts accounts("", "");
  EXPECT_EQ(must(accounts.find("root")).uid, 0);
  EXPECT_EQ(accounts.user_name(7), "7");
}

TEST(Accounts, AnIdThatWouldLeaveACommandRootIsNoUser) {
  EXPECT_THAT(sample_accounts().find("odd"), FailsWith(Code::unauthenticated, "'odd'"));
}

TEST(Paths, StartAtHomeAndOnlyAnEmptyOneIsTheDefaultFolder) {
  Caller caller{sample_accounts(), must(sample_accounts().find("ada")), "/work"};
  EXPECT_EQ(must(caller.resolve("")), "/work");
  EXPECT_EQ(must(caller.resolve(".")), "/home/ada");
  EXPECT_EQ(must(caller.resolve("~")), "/home/ada");
  EXPECT_EQ(must(caller.resolve("~/a//b/")), "/home/ada/a/b");
  EXPECT_EQ(must(caller.resolve("~draft")), "/home/ada/~draft");
  EXPECT_EQ(must(caller.resolve("../../../..")), "/");
  EXPECT_THAT(caller.resolve(std::string("a\0b", 3)), FailsWith(Code::invalid_argument, "NUL"));
  caller.default_folder.clear();
  EXPECT_EQ(must(caller.resolve("")), "/home/ada");
}

pb::ProcessSelector by_pid(uint32_t pid) {
  pb::ProcessSelector selector;
  selector.set_pid(pid);
  return selector;
}

TEST(History, IsBoundedInTimeAndInSize) {
  History history;
  const Deadline now = steady_now();
  pb::Process process;
  process.mutable_command()->add_arguments(std::string(MiB, 'x'));
  for (uint32_t pid = 1; pid <= max_ended_commands + 1; ++pid) {
    process.set_pid(pid);
    history.record_start(process);
    history.record_end(process, {}, now);
  }
  EXPECT_EQ(history.find(by_pid(1), now), nullptr);
  EXPECT_NE(history.find(by_pid(2), now + ended_command_retention - 1s), nullptr);
  EXPECT_EQ(history.find(by_pid(2), now + ended_command_retention), nullptr);
  EXPECT_EQ(history.log().lines_size(), max_log_lines);
  EXPECT_LT(history.log().ByteSizeLong(), MiB / 2);
}

TEST(Metrics, WaitingForTheDiskIsNotUsingTheCpu) {
  const auto before = CpuTimes::parse("cpu  10 0 10 80 0 0 0 0 0 0\ncpu0 1\ncpu1 1\nintr 5\n");
  const auto after = CpuTimes::parse("cpu  30 0 15 105 50 0 0 0 0 0\n");
  EXPECT_EQ(before.cpu_count, 2);
  EXPECT_FLOAT_EQ(after.percent_used_since(before), 25);
  EXPECT_FLOAT_EQ(after.percent_used_since(after), 0);
}

TEST(Counters, MatchAWholeName) {
  EXPECT_EQ(find_counter("oom_kill 3\noom 2\n", "oom"), 2);
  EXPECT_EQ(find_counter("SwapCached:  1 kB\nCached:   5 kB\n", "Cached:"), 5);
  EXPECT_EQ(find_counter("oom_kill 3\n", "oom"), std::nullopt);
}

}  // namespace
}  // namespace airlock::guest

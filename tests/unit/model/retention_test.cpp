#include "model/retention.h"

#include "support/testing.h"

namespace airlock {
namespace {

const WallTime midnight = from_unix_ms(0) + std::chrono::days(20'000);

// A sandbox's checkpoints, thinned as each is added.
struct History {
  CheckpointId add(Cause cause, Contents contents = Contents::full, uint64_t bytes = 1) {
    now += 1min;
    const Checkpoint taken{.id = CheckpointId::generate(),
                           .project = ProjectId::generate(),
                           .sandbox = SandboxId::generate(),
                           .contents = contents,
                           .cause = cause,
                           .taken_at = now,
                           .added_bytes = bytes};
    all.insert(all.begin(), taken);
    for (const auto& id : thin_out(all, head, budget, now)) {
      std::erase_if(all, [&](const Checkpoint& each) { return each.id == id; });
    }
    return taken.id;
  }

  bool has(const CheckpointId& id) const {
    return std::ranges::count(all, id, &Checkpoint::id) > 0;
  }

  std::vector<Checkpoint> all;
  std::optional<CheckpointId> head;
  uint64_t budget = UINT64_MAX;
  WallTime now = midnight;
};

TEST(Retention, KeepsTheNewestTenAndOneForEachHourOfADayAndEachDayOfAWeek) {
  History history;
  const WallTime end = midnight + std::chrono::days(9) + 12h + 30min;
  while (history.now < end) {
    if (history.now < end - 48h) history.now += 29min;
    history.add(Cause::scheduled, Contents::disk);
  }
  const auto younger_than = [&](auto age) {
    return std::ranges::count_if(history.all,
                                 [&](auto& each) { return end - each.taken_at < age; });
  };
  EXPECT_EQ(younger_than(30min), 10);
  EXPECT_EQ(younger_than(24h), 10 + 24);
  EXPECT_EQ(younger_than(std::chrono::days(7)), 10 + 24 + 6);
  EXPECT_EQ(history.all.size(), 40);
}

TEST(Retention, DiskSnapshotsDoNotPushOutFullCheckpointsNorPausesThoseOfOtherCauses) {
  History history;
  const std::vector kept = {history.add(Cause::scheduled), history.add(Cause::rollback),
                            history.add(Cause::manual)};
  for (int round = 0; round < 20; ++round) {
    history.add(Cause::scheduled, Contents::disk);
    history.add(Cause::pause);
  }
  for (const auto& id : kept) EXPECT_TRUE(history.has(id));
  EXPECT_EQ(history.all.size(), 3 + 10 + 5);
}

TEST(Retention, PastTheBudgetTheOldestGoButNotWhatIsNeeded) {
  History history{.budget = 45};
  const auto manual = history.add(Cause::manual, Contents::full, 10);
  const auto uploaded = history.add(Cause::scheduled, Contents::full, 10);
  history.all.front().uploaded_at = history.now;
  history.head = history.add(Cause::scheduled, Contents::full, 10);
  const auto spare = history.add(Cause::scheduled, Contents::full, 10);
  const auto newest = history.add(Cause::scheduled, Contents::full, 100);
  for (const auto& id : {manual, uploaded, *history.head, newest}) EXPECT_TRUE(history.has(id));
  EXPECT_FALSE(history.has(spare));
}

TEST(Schedule, SpreadsSandboxesOverThePeriodAndKeepsEachToItsPlace) {
  std::map<int64_t, int> in_each_tenth;
  for (int number = 0; number < 1000; ++number) {
    const SandboxId id = must(SandboxId::parse(std::to_string(number)));
    const WallTime turn = next_turn(id, midnight, 60s);
    EXPECT_GT(turn, midnight + 30s);
    EXPECT_LE(turn, midnight + 90s);
    EXPECT_EQ(next_turn(id, turn + 3s, 60s), turn + 60s);
    ++in_each_tenth[unix_ms(turn) % 60'000 / 6'000];
  }
  EXPECT_EQ(in_each_tenth.size(), 10);
  for (const auto& [tenth, count] : in_each_tenth) EXPECT_LT(count, 150);
}

}  // namespace
}  // namespace airlock

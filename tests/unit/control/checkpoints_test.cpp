#include "rig.h"

namespace airlock::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Task<Sandbox> record_of(Rig& rig, SandboxId id) {
  co_return must(co_await rig.sandboxes().get(rig.project, id)).sandbox;
}

Task<Sandbox> record_once(Rig& rig, SandboxId id, std::function<bool(const Sandbox&)> condition) {
  for (;; co_await sleep_for(1ms)) {
    Sandbox sandbox = co_await record_of(rig, id);
    if (condition(sandbox)) co_return sandbox;
  }
}

Task<Sandbox> once_paused(Rig& rig, SandboxId id) {
  return record_once(rig, id, [&rig, id](const Sandbox& sandbox) {
    return sandbox.is_paused() && !rig.node.held.contains(id);
  });
}

Task<Sandbox> once_running_in(Rig& rig, SandboxId id, Epoch epoch) {
  return record_once(rig, id, [epoch](const Sandbox& sandbox) {
    return sandbox.is_running() && sandbox.epoch == epoch;
  });
}

Task<SandboxId> create_with(Rig& rig, int state, CreateSandbox request = {}) {
  const SandboxId id = (co_await rig.create(std::move(request))).id;
  rig.node.state[id] = state;
  co_return id;
}

Task<Result<void>> pause(Rig& rig, SandboxId id) {
  return rig.sandboxes().pause(rig.project, id, {});
}

Task<Result<Connected>> resume(Rig& rig, SandboxId id, ConnectSandbox request = {}) {
  return rig.sandboxes().connect(rig.project, id, request);
}

Task<CheckpointId> take(Rig& rig, SandboxId id) {
  co_return must(co_await rig.checkpoints().take(rig.project, id, Contents::full)).id;
}

Task<void> die(Rig& rig, SandboxId id) {
  rig.node.held.at(id).death = "kernel panic";
  co_await rig.desk->sandbox_died(rig.node.held.at(id));
}

RIG_TEST(Pause, HoldsNoVmKeepsTheStateAndOutlivesTheDeadline) {
  const SandboxId id = co_await create_with(rig, 7, {.timeout = 10s});
  must(co_await pause(rig, id));
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_THAT(co_await pause(rig, id), FailsWith(Code::conflict, "paused already"));
  EXPECT_THAT(co_await rig.sandboxes().find(rig.project, id), FailsWith(Code::gone, "is paused"));
  rig.now += 30h;
  co_await rig.two_sweeps();

  const Connected connected = must(co_await resume(rig, id, {.timeout = 20s}));
  EXPECT_TRUE(connected.resumed);
  EXPECT_EQ(connected.sandbox.deadline, rig.now + 20s);
  EXPECT_EQ(rig.node.state.at(id), 7);
  EXPECT_FALSE(must(co_await resume(rig, id)).resumed);
}

RIG_TEST(Pause, ThatFailsOnTheNodeOrInTheDatabaseLeavesItRunning) {
  const SandboxId id = co_await create_with(rig, 7);
  rig.node.checkpoint_failure = Error{Code::no_space, "the disk is full"};
  EXPECT_THAT(co_await pause(rig, id), FailsWith(Code::no_space, "the disk is full"));
  EXPECT_TRUE((co_await record_of(rig, id)).is_running());

  rig.node.checkpoint_failure.reset();
  rig.database.sabotage("UPDATE", "checkpoints", "NEW.state = 'ready'");
  EXPECT_THAT(co_await pause(rig, id), FailsWith(Code::internal, "I/O"));
  EXPECT_TRUE((co_await record_of(rig, id)).is_running());
  EXPECT_TRUE(rig.node.frozen.empty());
  co_await until([&] { return rig.node.kept.empty(); });
}

RIG_TEST(Pause, AKillDoesNotWaitForIt) {
  const SandboxId id = co_await create_with(rig, 7);
  rig.node.make_calls_wait(true);
  const auto kill = [&]() -> Task<void> {
    co_await until([&] { return !rig.node.takes.empty(); });
    must(co_await rig.sandboxes().kill(rig.project, id));
  };
  std::optional<Result<void>> paused;
  co_await both(store(pause(rig, id), paused), kill());
  EXPECT_THAT(*paused, FailsWith(Code::gone, "it was killed"));
}

RIG_TEST(Pause, AtTheDeadlineThenAnAccessWakesItWithFiveMinutes) {
  const SandboxId id = co_await create_with(
      rig, 7, {.timeout = 10s, .pause_on_timeout = Contents::full, .auto_resume = true});
  for (int round = 0; round < 2; ++round) {
    rig.now += 5min;
    co_await once_paused(rig, id);
    rig.now += 1h;
    EXPECT_EQ(must(co_await rig.sandboxes().find(rig.project, id)).deadline, rig.now + 5min);
    EXPECT_EQ(rig.node.state.at(id), 7);
  }
}

RIG_TEST(Pause, WhenIdleUntilTheNextAccessUnlessItIsThenPausedByName) {
  const SandboxId id = co_await create_with(rig, 7);
  rig.node.held.at(id).idle_for = 6h - 1s;
  co_await rig.two_sweeps();
  EXPECT_TRUE(rig.node.takes.empty());
  rig.node.held.at(id).idle_for = 6h;
  EXPECT_EQ((co_await once_paused(rig, id)).pause.reason, "it was idle");
  EXPECT_FALSE(must(co_await rig.sandboxes().find(rig.project, id)).deadline);

  rig.node.held.at(id).idle_for = 6h;
  co_await once_paused(rig, id);
  EXPECT_FALSE(co_await pause(rig, id));
  EXPECT_THAT(co_await rig.sandboxes().find(rig.project, id), FailsWith(Code::gone, "is paused"));
}

RIG_TEST(Pause, ForIdlenessNeitherCancelsNorMovesADeadlineThatKills) {
  const Sandbox sandbox = co_await rig.create({.timeout = 10h});
  for (int naps = 0; naps < 2; ++naps) {
    EXPECT_EQ(must(co_await rig.find(sandbox)).deadline, sandbox.deadline);
    rig.node.held.at(sandbox.id).idle_for = 6h;
    EXPECT_EQ((co_await once_paused(rig, sandbox.id)).expires_at, sandbox.deadline);
    rig.now += 5h;
  }
  EXPECT_THAT(co_await rig.story_of(sandbox.id), HasSubstr("it reached its timeout"));
}

RIG_TEST(Pause, ARetentionCountsFromThePauseOrItsOwnChange) {
  const SandboxId id = co_await create_with(rig, 7, {.paused_retention = 2h});
  EXPECT_FALSE((co_await record_of(rig, id)).expires_at);
  must(co_await pause(rig, id));
  EXPECT_EQ((co_await record_of(rig, id)).expires_at, rig.now + 2h);
  rig.now += 1h;
  must(co_await rig.sandboxes().set_paused_retention(rig.project, id, 3h));
  EXPECT_EQ((co_await record_of(rig, id)).expires_at, rig.now + 3h);
  rig.now += 3h;
  EXPECT_THAT(co_await rig.story_of(id), HasSubstr("longer than its retention"));
  co_await until([&] { return rig.node.kept.empty(); });
}

RIG_TEST(Resume, ThatFailsLeavesItPausedAndOffersAnotherCheckpoint) {
  const SandboxId id = co_await create_with(rig, 7);
  const CheckpointId earlier = co_await take(rig, id);
  rig.node.state[id] = 8;
  must(co_await pause(rig, id));
  rig.node.start_failure = Error{Code::exhausted, "the node is full"};
  EXPECT_THAT(co_await resume(rig, id), FailsWith(Code::exhausted, "the node is full"));

  rig.node.start_failure.reset();
  rig.node.kept.erase(*(co_await once_paused(rig, id)).head);
  EXPECT_THAT(co_await resume(rig, id),
              FailsWith(Code::conflict, "rolled back to checkpoint " + earlier.str()));
  must(co_await rig.checkpoints().roll_back(rig.project, id, earlier));
  EXPECT_EQ(rig.node.state.at(id), 7);
}

RIG_TEST(Resume, OfAGuestThatHadHungIsTriedAndThenOffersTheDisk) {
  const SandboxId id = co_await create_with(rig, 7);
  rig.node.guests_answer = false;
  must(co_await pause(rig, id));
  rig.node.start_failure = Error{Code::timeout, "the guest did not answer"};
  EXPECT_THAT(co_await resume(rig, id),
              FailsWith(Code::conflict, std::string(unresponsive_at_pause)));
  rig.node.start_failure.reset();
  must(co_await resume(rig, id, {.contents = Contents::disk}));
  EXPECT_EQ(rig.node.starts.back().origin->contents, Contents::disk);
}

RIG_TEST(Rollback, CanBeUndoneAndAppliesTodaysPolicy) {
  const SandboxId id = co_await create_with(rig, 1, {.network = {.open = true}});
  const CheckpointId past = co_await take(rig, id);
  rig.node.state[id] = 2;
  must(co_await rig.control->networks().replace_policy(rig.project, id, {}));

  const auto undo = must(co_await rig.checkpoints().roll_back(rig.project, id, past));
  EXPECT_EQ(rig.node.state.at(id), 1);
  EXPECT_FALSE(rig.node.starts.back().rights.policy.open);
  must(co_await rig.checkpoints().roll_back(rig.project, id, undo.value()));
  EXPECT_EQ(rig.node.state.at(id), 2);
}

RIG_TEST(Rollback, ToWhatCannotBeUsedOrIsAnothersChangesNothing) {
  const SandboxId id = co_await create_with(rig, 1);
  const CheckpointId lost = co_await take(rig, id);
  const CheckpointId foreign = co_await take(rig, co_await create_with(rig, 2));
  rig.node.kept.erase(lost);
  EXPECT_THAT(co_await rig.checkpoints().roll_back(rig.project, id, lost),
              FailsWith(Code::conflict, "never uploaded"));
  EXPECT_THAT(co_await rig.checkpoints().roll_back(rig.project, id, foreign),
              FailsWith(Code::not_found, "has no checkpoint"));
  EXPECT_EQ((co_await record_of(rig, id)).epoch, 1);
}

RIG_TEST(Rollback, ThatFailsLateReturnsToThePresent) {
  const SandboxId id = co_await create_with(rig, 1);
  const CheckpointId past = co_await take(rig, id);
  rig.node.state[id] = 2;
  rig.node.at = [&](const std::string& point) {
    if (point == "after checkpoint") rig.node.kept.erase(past);
  };
  EXPECT_FALSE(co_await rig.checkpoints().roll_back(rig.project, id, past));
  EXPECT_THAT((co_await once_running_in(rig, id, 3)).trouble, HasSubstr("never uploaded"));
  EXPECT_EQ(rig.node.state.at(id), 2);
  rig.node.at = [](const std::string&) {};
}

RIG_TEST(Rollback, ThatTheVmmRefusesLeavesAPausedSandboxPausedAndNamesTheCheckpoint) {
  const SandboxId id = co_await create_with(rig, 1);
  const CheckpointId past = co_await take(rig, id);
  must(co_await pause(rig, id));
  const auto present = (co_await once_paused(rig, id)).head;
  rig.node.at = [&](const std::string& point) {
    if (point != "before start") return;
    rig.node.start_failure.reset();
    if (rig.node.starts.back().origin->checkpoint != past) return;
    rig.node.start_failure = Error{Code::internal, "bad state"};
  };
  EXPECT_THAT(co_await rig.checkpoints().roll_back(rig.project, id, past),
              FailsWith(Code::internal, "checkpoint " + past.str() + " did not start: bad state"));
  co_await rig.two_sweeps();
  const Sandbox after = co_await record_of(rig, id);
  EXPECT_TRUE(after.is_paused());
  EXPECT_EQ(after.head, present);
  rig.node.at = [](const std::string&) {};
}

RIG_TEST(Snapshot, OfTheDiskAloneNeverGivesAwayAPausedSandboxsMemory) {
  const SandboxId id = co_await create_with(rig, 1);
  must(co_await pause(rig, id));
  EXPECT_THAT(co_await rig.checkpoints().snapshot(rig.project, id, "name", Contents::disk),
              FailsWith(Code::conflict, "paused with its memory"));
}

RIG_TEST(Fork, ChildrenHaveTheStateAndSettingsButNotTheTokenAndOutliveTheSource) {
  const CreateSandbox request{
      .metadata = {{"k", "v"}}, .environment = {{"K", "v"}}, .auto_resume = true};
  const Sandbox source = co_await rig.create(request);
  rig.node.state[source.id] = 7;
  std::set<std::string> tokens = {source.access_token};
  const auto children = must(co_await rig.sandboxes().fork(rig.project, source.id, {100, 5s}));
  for (const auto& each : children) {
    const auto [child, metadata, head, uploaded] =
        must(co_await rig.sandboxes().get(rig.project, must(each).id));
    tokens.insert(child.access_token);
    EXPECT_EQ(rig.node.state.at(child.id), 7);
    EXPECT_EQ(metadata, request.metadata);
    EXPECT_EQ(child.lifecycle, source.lifecycle);
  }
  EXPECT_EQ(tokens.size(), 101);
  EXPECT_EQ(rig.node.takes.size(), 1);
  EXPECT_EQ(rig.node.starts.back().environment.at("K"), "v");
  EXPECT_EQ(rig.node.starts.back().environment.at("E2B_SANDBOX_ID"),
            rig.node.starts.back().id.str());

  must(co_await rig.sandboxes().kill(rig.project, source.id));
  co_await rig.two_sweeps();
  EXPECT_EQ(rig.node.kept.size(), 1);
  rig.now += 5s;
  co_await until([&] { return rig.node.kept.empty() && rig.node.held.empty(); });
}

RIG_TEST(Snapshot, IsATemplateOfItsProjectUntilItIsDeletedAndItsNameCanBeUsedAgain) {
  const SandboxId id = co_await create_with(rig, 1, {.environment = {{"A", "1"}, {"B", "1"}}});
  auto& checkpoints = rig.checkpoints();
  const Snapshot first =
      must(co_await checkpoints.snapshot(rig.project, id, "Mine", Contents::full));
  rig.node.state[id] = 2;
  EXPECT_EQ(must(co_await checkpoints.snapshot(rig.project, id, "mine", Contents::full)).id,
            first.id);
  EXPECT_THAT(co_await checkpoints.snapshot(rig.project, id, "base", Contents::full),
              FailsWith(Code::invalid_argument, "built-in"));
  must(co_await rig.sandboxes().kill(rig.project, id));
  co_await until([&] { return rig.node.kept.size() == 1; });

  const Sandbox made =
      co_await rig.create({.template_name = "team/mine:default", .environment = {{"B", "2"}}});
  EXPECT_EQ(rig.node.state.at(made.id), 2);
  EXPECT_EQ(rig.node.starts.back().environment.at("A") + rig.node.starts.back().environment.at("B"),
            "12");
  const auto other = must(co_await rig.accounts().create_project("other", std::nullopt)).id;
  EXPECT_THAT(co_await rig.sandboxes().create(other, {.template_name = first.id.str()}),
              FailsWith(Code::not_found, ""));

  must(co_await checkpoints.remove_snapshot(rig.project, first.id.str() + ":default"));
  EXPECT_THAT(co_await checkpoints.remove_snapshot(rig.project, "mine"),
              FailsWith(Code::not_found, ""));
  co_await rig.two_sweeps();
  EXPECT_EQ(rig.node.kept.size(), 1);
  must(co_await rig.sandboxes().kill(rig.project, made.id));
  co_await until([&] { return rig.node.kept.empty(); });
}

RIG_TEST(Schedule, TakesWhatHasChangedOfDurableSandboxes) {
  co_await rig.stop();
  rig.options.lifecycle = {};
  co_await rig.start();
  const SandboxId id = co_await create_with(rig, 1);
  co_await create_with(rig, 1, {.durable = false});
  const auto pass = [&](std::chrono::seconds time) -> Task<void> {
    co_await rig.two_sweeps();
    const size_t looks = rig.node.looks_for_change;
    rig.now += time;
    co_await until([&] { return rig.node.looks_for_change > looks; });
  };
  const auto contents = [&](size_t count) -> Task<Contents> {
    for (;; co_await sleep_for(1ms)) {
      const auto all = must(co_await rig.checkpoints().list(rig.project, id));
      if (all.size() == count) co_return all.front().contents;
    }
  };
  co_await pass(90s);
  EXPECT_EQ(co_await contents(1), Contents::disk);
  co_await pass(90s);
  rig.node.state[id] = 2;
  co_await pass(15min);
  EXPECT_EQ(co_await contents(2), Contents::full);
  EXPECT_EQ(rig.node.takes.size(), 2);
}

RIG_TEST(Crash, BootsTheLiveDiskAgainUntilItKeepsDying) {
  const SandboxId id = co_await create_with(rig, 7);
  for (const Epoch epoch : {2, 3}) {
    co_await die(rig, id);
    EXPECT_THAT((co_await once_running_in(rig, id, epoch)).crashes.last_reason, HasSubstr("panic"));
    EXPECT_EQ(rig.node.starts.back().origin->contents, Contents::disk);
  }
  co_await die(rig, id);
  EXPECT_EQ((co_await once_paused(rig, id)).crashes.total, 3);
  EXPECT_THAT(co_await rig.sandboxes().find(rig.project, id), FailsWith(Code::gone, "keeps dying"));
  must(co_await resume(rig, id));
  EXPECT_EQ(rig.node.state.at(id), 7);
}

RIG_TEST(Crash, OnAFullDiskKeepsTheDeadVmUntilThereIsRoom) {
  const SandboxId id = co_await create_with(rig, 7);
  rig.node.checkpoint_failure = Error{Code::no_space, "the disk is full"};
  co_await die(rig, id);
  co_await until([&] { return rig.node.takes.size() > 2; });
  rig.node.checkpoint_failure.reset();
  co_await once_running_in(rig, id, 2);
  EXPECT_EQ(rig.node.state.at(id), 7);
}

RIG_TEST(Crash, WithTheDiskGoneFallsBackToTheNewestCheckpointThatIsLeftAndSaysSo) {
  const SandboxId id = co_await create_with(rig, 1);
  co_await take(rig, id);
  rig.node.state[id] = 2;
  rig.node.kept.erase(co_await take(rig, id));
  rig.node.held.erase(id);
  EXPECT_THAT((co_await once_running_in(rig, id, 2)).crashes.last_reason, HasSubstr("is lost"));
  EXPECT_EQ(rig.node.state.at(id), 1);
}

RIG_TEST(Crash, ThatBringsBackOnlyAnEarlierVmFallsBackToTheCheckpoint) {
  const SandboxId id = co_await create_with(rig, 1);
  must(co_await pause(rig, id));
  must(co_await resume(rig, id));
  rig.node.state[id] = 0;
  rig.node.held.at(id) = {id, 1, "the host restarted"};
  co_await once_running_in(rig, id, 3);
  EXPECT_EQ(rig.node.state.at(id), 1);
}

RIG_TEST(Durability, NoneOfAProjectMeansNoUndoAndNoRecovery) {
  must(co_await rig.accounts().set_durability("default", false));
  EXPECT_TRUE((co_await rig.create({.durable = true})).lifecycle.durable);
  const SandboxId id = co_await create_with(rig, 1);
  const CheckpointId past = co_await take(rig, id);
  rig.node.state[id] = 2;
  EXPECT_FALSE(must(co_await rig.checkpoints().roll_back(rig.project, id, past)));
  EXPECT_EQ(rig.node.state.at(id), 1);
  co_await die(rig, id);
  EXPECT_THAT(co_await rig.story_of(id), HasSubstr("its VM died"));
  EXPECT_EQ(rig.node.takes.size(), 1);
}

RIG_TEST(Checkpoints, ThatTheDatabaseDoesNotKnowAreSetAside) {
  co_await rig.stop();
  const CheckpointId stray = CheckpointId::generate();
  rig.node.kept[stray] = 1;
  co_await rig.start();
  EXPECT_THAT(rig.node.checkpoints_aside, ElementsAre(testing::Key(stray)));
}

SQLITE_RIG_TEST(Recovery, ACrashAtAnyStepOfAPauseAResumeOrARollbackLosesNothing) {
  const SandboxId id = co_await create_with(rig, 1);
  const CheckpointId past = co_await take(rig, id);
  rig.node.state[id] = 2;
  const auto work = [&]() -> Task<void> {
    must(co_await pause(rig, id));
    must(co_await resume(rig, id));
    must(co_await rig.checkpoints().roll_back(rig.project, id, past));
  };
  const auto wrecks = co_await rig.wrecks_of(work());
  EXPECT_GE(wrecks.size(), 12);

  bool rolling_back = false;
  size_t checkpoints_begun = 0;
  for (const Wreck& wreck : wrecks) {
    SCOPED_TRACE(wreck.point);
    rolling_back |= wreck.point == "before checkpoint" && ++checkpoints_begun == 2;
    co_await rig.start_from(wreck);
    must(co_await resume(rig, id));
    EXPECT_EQ(rig.node.state.at(id), rolling_back ? 1 : 2);
    EXPECT_TRUE(rig.node.frozen.empty());
    std::set<int> restorable;
    const auto listed = must(co_await rig.checkpoints().list(rig.project, id));
    for (const Checkpoint& each : listed) restorable.insert(rig.node.kept.at(each.id));
    EXPECT_THAT(restorable, ElementsAre(1, 2));
    co_await until([&] { return rig.node.kept.size() == listed.size(); });
  }
  EXPECT_TRUE(rig.node.checkpoints_aside.empty());
}

}  // namespace
}  // namespace airlock::control

#include "rig.h"

namespace airlock::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Runs `meanwhile` while the node is in the middle of the create's start.
Task<Result<Sandbox>> create_around(Rig& rig, CreateSandbox request,
                                    std::function<Task<void>(SandboxId)> meanwhile) {
  rig.node.make_calls_wait(true);
  const auto interfere = [&, earlier = rig.node.starts.size()]() -> Task<void> {
    co_await until([&] { return rig.node.starts.size() > earlier; });
    co_await meanwhile(rig.node.starts.back().id);
    rig.node.make_calls_wait(false);
  };
  std::optional<Result<Sandbox>> created;
  co_await both(store(rig.try_create(std::move(request)), created), interfere());
  co_return *created;
}

RIG_TEST(Start, WhileItLastsTheSandboxIsUnlistedUndisturbedAndItsTimeoutWaits) {
  const CreateSandbox request{.timeout = 10s, .idempotency_key = "key"};
  const Sandbox sandbox = must(co_await create_around(rig, request, [&](SandboxId) -> Task<void> {
    rig.now += 20s;
    co_await rig.two_sweeps();
    EXPECT_EQ(co_await rig.count(), 0);
    EXPECT_THAT(co_await rig.try_create(request), FailsWith(Code::already_exists, "not finished"));
  }));
  EXPECT_EQ(sandbox.deadline, rig.now + 10s);
  EXPECT_EQ(rig.node.starts.size(), 1);
}

RIG_TEST(Start, AKillDoesNotWaitForIt) {
  const auto created = co_await create_around(rig, {}, [&](SandboxId id) -> Task<void> {
    must(co_await rig.sandboxes().kill(rig.project, id));
    EXPECT_TRUE(rig.node.held.empty());
  });
  EXPECT_THAT(created, FailsWith(Code::unavailable, "it was killed"));
}

RIG_TEST(Start, AThrowAwayVmThatDiesMeanwhileFailsTheCreate) {
  const auto created =
      co_await create_around(rig, {.durable = false}, [&](SandboxId id) -> Task<void> {
        co_await rig.desk->sandbox_died({id, 1, "kernel panic"});
      });
  EXPECT_THAT(created, FailsWith(Code::unavailable, "kernel panic"));
  EXPECT_TRUE(rig.node.held.empty());
}

RIG_TEST(Start, ACreateThatIsCancelledLeavesNoSandbox) {
  rig.node.make_calls_wait(true);
  EXPECT_FALSE(co_await unless(until([&] { return !rig.node.held.empty(); }),
                               rig.try_create({.idempotency_key = "key"})));
  rig.node.make_calls_wait(false);
  EXPECT_THAT(co_await rig.story_of(rig.node.starts.at(0).id), HasSubstr("cut off"));
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_TRUE(co_await rig.try_create({.idempotency_key = "key"}));
}

RIG_TEST(Kill, IsVisibleAtOnceAndIsRetriedUntilTheNodeObeys) {
  co_await rig.stop();
  rig.options.sweep = 1h;
  co_await rig.start();
  const Sandbox sandbox = co_await rig.create();
  rig.node.destroys_to_fail = 4;
  must(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  EXPECT_THAT(co_await rig.find(sandbox), FailsWith(Code::gone, "killed"));
  co_await rig.story_of(sandbox.id);
  EXPECT_TRUE(rig.node.held.empty());
}

RIG_TEST(Kill, ShutdownDoesNotWaitOutARetryAndTheNextStartFinishesIt) {
  co_await rig.stop();
  rig.options.sweep = rig.options.first_retry = 1h;
  co_await rig.start();
  const Sandbox sandbox = co_await rig.create();
  rig.node.destroys_to_fail = 1000;
  must(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  co_await rig.stop();
  EXPECT_GE(rig.node.destroys_to_fail, 998);

  rig.node.destroys_to_fail = 0;
  co_await rig.start();
  EXPECT_TRUE(rig.node.held.empty());
}

RIG_TEST(PauseAll, PausesRunningSandboxesUntilTheirNextAccessEndsStartingOnesAndRefusesNewOnes) {
  const Sandbox running = co_await rig.create();
  const auto created = co_await create_around(rig, {}, [&](SandboxId starting) -> Task<void> {
    const auto release = [&]() -> Task<void> {
      co_await until([&] { return !rig.node.held.contains(starting); });
      rig.node.make_calls_wait(false);
    };
    std::optional<Result<void>> paused;
    co_await both(store(rig.control->pause_all(), paused), release());
    must(*paused);
    EXPECT_TRUE(rig.node.held.empty());
  });
  EXPECT_THAT(created, FailsWith(Code::unavailable, "the server was stopped"));
  EXPECT_THAT(co_await rig.find(running), FailsWith(Code::unavailable, "stopping"));
  EXPECT_THAT(co_await rig.try_create(), FailsWith(Code::unavailable, "stopping"));
  co_await rig.stop();
  co_await rig.start();
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_TRUE(co_await rig.find(running));
}

RIG_TEST(PauseAll, SaysSoIfASandboxWouldNotPauseAndServesOn) {
  const Sandbox sandbox = co_await rig.create();
  rig.node.checkpoint_failure = Error{Code::no_space, "the disk is full"};
  EXPECT_THAT(co_await rig.control->pause_all(), FailsWith(Code::no_space, "the disk is full"));
  EXPECT_TRUE(co_await rig.find(sandbox));
  EXPECT_TRUE(co_await rig.try_create());
}

RIG_TEST(Deadlines, EndASandboxAtItsTimeAndNotBefore) {
  const Sandbox due = co_await rig.create({.timeout = 10s});
  const Sandbox later = co_await rig.create({.timeout = 11s});
  const Sandbox extended = co_await rig.create({.timeout = 5s});
  const Sandbox endless = co_await rig.create();
  must(co_await rig.sandboxes().connect(rig.project, extended.id, {60s}));
  rig.now += 10s;
  EXPECT_THAT(co_await rig.story_of(due.id), HasSubstr("it reached its timeout"));
  for (const Sandbox& sandbox : {later, extended, endless}) EXPECT_TRUE(co_await rig.find(sandbox));
}

RIG_TEST(Deadlines, GetAGracePeriodAfterAnOutageButNewOnesDoNot) {
  const Sandbox old = co_await rig.create({.timeout = 10s});
  co_await rig.stop();
  rig.now += 1h;
  co_await rig.start();
  EXPECT_EQ(must(co_await rig.find(old)).deadline, rig.now + rig.options.grace);

  const Sandbox fresh = co_await rig.create({.timeout = 1s});
  rig.now += 1s;
  co_await rig.story_of(fresh.id);
  EXPECT_TRUE(co_await rig.find(old));
  rig.now += rig.options.grace;
  EXPECT_THAT(co_await rig.story_of(old.id), HasSubstr("put off"));
}

RIG_TEST(Deadlines, GetAGracePeriodAfterAJumpOfTheClock) {
  const Sandbox sandbox = co_await rig.create({.timeout = 10s});
  rig.now += 72h;
  while (must(co_await rig.find(sandbox)).deadline == sandbox.deadline) co_await sleep_for(1ms);
  EXPECT_EQ(must(co_await rig.find(sandbox)).deadline, rig.now + rig.options.grace);
}

RIG_TEST(Patrol, EndsAThrowAwaySandboxWhoseVmDiedAndAnyOfWhichNothingIsLeft) {
  const Sandbox told = co_await rig.create({.durable = false});
  const Sandbox untold = co_await rig.create({.durable = false});
  const Sandbox missing = co_await rig.create();
  const Sandbox healthy = co_await rig.create();
  co_await rig.desk->sandbox_died({healthy.id, 0, "word of an earlier epoch"});
  co_await rig.desk->sandbox_died({told.id, 1, "panic\x1b[2J"});
  rig.node.held.at(untold.id).death = "out of memory";
  rig.node.held.erase(missing.id);

  EXPECT_THAT(co_await rig.story_of(told.id), HasSubstr("its VM died: panic\\x1b[2J"));
  EXPECT_THAT(co_await rig.story_of(untold.id), HasSubstr("its VM died: out of memory"));
  EXPECT_THAT(co_await rig.story_of(missing.id), HasSubstr("no longer on the node"));
  EXPECT_THAT(rig.node.held, ElementsAre(testing::Key(healthy.id)));
}

RIG_TEST(Patrol, ANodeThatDoesNotAnswerEndsNothing) {
  const Sandbox sandbox = co_await rig.create();
  rig.node.list_fails = true;
  co_await rig.two_sweeps();
  EXPECT_TRUE(co_await rig.find(sandbox));
}

RIG_TEST(Patrol, SetsAsideAnUnknownSandboxAndDestroysAnEndedOne) {
  const Sandbox ended = co_await rig.create();
  must(co_await rig.sandboxes().kill(rig.project, ended.id));
  const SandboxId unknown = SandboxId::generate();
  for (const SandboxId& id : {ended.id, unknown})
    rig.node.held.emplace(id, node::HeldSandbox{id, 1});
  co_await until([&] { return rig.node.held.empty(); });
  EXPECT_THAT(rig.node.aside, ElementsAre(unknown));
}

RIG_TEST(Patrol, ForgetsASandboxADayAfterItsEnd) {
  const Sandbox sandbox = co_await rig.create();
  must(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  rig.now += 23h;
  co_await rig.two_sweeps();
  EXPECT_THAT(co_await rig.find(sandbox), FailsWith(Code::gone, ""));
  rig.now += 2h;
  while (co_await rig.sandboxes().events(rig.project, sandbox.id)) co_await sleep_for(1ms);
  EXPECT_THAT(co_await rig.find(sandbox), FailsWith(Code::not_found, ""));
}

Task<void> churn(Rig& rig) {
  for (int round = 0; round < 20; ++round) {
    const Sandbox sandbox = co_await rig.create();
    EXPECT_TRUE(co_await rig.find(sandbox));
    EXPECT_TRUE(co_await rig.sandboxes().kill(rig.project, sandbox.id));
  }
}

RIG_TEST(Patrol, MistakesNothingWhileSandboxesComeAndGo) {
  co_await both(both(churn(rig), churn(rig)), both(churn(rig), churn(rig)));
  EXPECT_EQ(rig.node.starts.size(), 80);
  EXPECT_TRUE(rig.node.held.empty());
  EXPECT_TRUE(rig.node.aside.empty());
}

RIG_TEST(Recovery, ACreateWhoseStartCannotBeRecordedFailsAndIsUndone) {
  rig.database.sabotage("UPDATE", "sandboxes", "NEW.state = 'running'");
  EXPECT_THAT(co_await rig.try_create(), FailsWith(Code::internal, "I/O"));
  rig.database.mend();
  co_await rig.story_of(rig.node.starts.at(0).id);
  EXPECT_TRUE(rig.node.held.empty());
}

SQLITE_RIG_TEST(Recovery, ACrashAtAnyStepOfACreateOrAKillLeavesOnlyTheBystander) {
  const Sandbox bystander = co_await rig.create();
  const CreateSandbox request{.idempotency_key = "key"};
  const auto create_and_kill = [&]() -> Task<void> {
    must(co_await rig.sandboxes().kill(rig.project, (co_await rig.create(request)).id));
  };
  const auto wrecks = co_await rig.wrecks_of(create_and_kill());
  const node::StartSandbox victim = rig.node.starts.back();
  EXPECT_GE(wrecks.size(), 4);

  for (const Wreck& wreck : wrecks) {
    SCOPED_TRACE(wreck.point);
    co_await rig.start_from(wreck);
    const bool answered = wreck.point.ends_with("destroy");
    EXPECT_THAT(rig.node.held, ElementsAre(testing::Key(bystander.id)));
    EXPECT_EQ(must(co_await rig.find(bystander)), bystander);
    EXPECT_THAT(co_await rig.story_of(victim.id), HasSubstr(answered ? "killed" : "cut off"));
    EXPECT_EQ((co_await rig.create(request)).id == victim.id, answered);
  }
  EXPECT_TRUE(rig.node.aside.empty());
}

}  // namespace
}  // namespace airlock::control

#include "model/plan.h"

#include <rapidcheck.h>

#include "model/transitions.h"
#include "support/testing.h"

namespace airlock {
namespace {

enum class Event {
  write,
  pause,
  resume,
  roll_back,
  kill,
  vmm_dies,
  server_dies,  // Between the node's half of a step and the record of it.
  step_fails,   // The disk is full, or the store is down.
  time_passes,
  idles,
  look,
  step,
};

// One sandbox's record, and the truth about it on the node. Its state is a number that each
// acknowledged write raises.
class World {
 public:
  explicit World(Lifecycle lifecycle) { sandbox.lifecycle = lifecycle; }

  Step next() const { return plan(sandbox, seen); }

  void suffer(Event event) {
    const bool at_rest = sandbox.is_running() || sandbox.is_paused();
    switch (event) {
      case Event::write:
        if (sandbox.is_running() && vm && vm->alive) acknowledged = vm->state = ++writes;
        break;
      case Event::pause:
        if (sandbox.wanted == Wanted::running && sandbox.state != SandboxState::starting) {
          wish_paused(sandbox, {});
        }
        break;
      case Event::resume:
        if (sandbox.is_paused()) wish_running(sandbox, Contents::full, 10s, now);
        break;
      case Event::roll_back:
        if (at_rest && !kept.empty()) wish_rolled_back(sandbox, kept.begin()->first, now);
        break;
      case Event::kill:
        may_end = true;
        sandbox.wanted = Wanted::gone;
        break;
      case Event::vmm_dies:
        if (!vm) break;
        vm->alive = false;
        may_end |= !sandbox.lifecycle.durable || sandbox.state == SandboxState::starting;
        break;
      case Event::server_dies:
        act(next());
        seen = {};
        may_end |= sandbox.state == SandboxState::starting;
        break;
      case Event::step_fails: record_failure(next()); break;
      case Event::time_passes:
        seen.time = now += 1h;
        may_end |= !sandbox.lifecycle.pause_on_timeout || sandbox.lifecycle.paused_retention;
        break;
      case Event::idles: seen.idle = true; break;
      case Event::look: look(); break;
      case Event::step: take(next()); break;
    }
  }

  void look() {
    const bool expected = sandbox.state == SandboxState::running;
    seen.vm = !vm ? (expected ? VmReport::missing : VmReport::none)
                  : (vm->alive ? VmReport::alive : VmReport::dead);
  }

  void take(Step step) {
    if (!act(step)) return record_failure(step);
    record(step);
  }

  struct Vm {
    int state = 0;
    bool alive = true;
  };

  Sandbox sandbox{.id = SandboxId::generate(),
                  .project = ProjectId::generate(),
                  .template_id = TemplateId::generate(),
                  .deadline = from_unix_ms(10'000)};
  Seen seen = {.awaited = true};
  std::optional<Vm> vm;
  std::map<CheckpointId, int> kept;
  int acknowledged = 0;
  bool may_end = false;

 private:
  CheckpointId newest() const { return kept.rbegin()->first; }
  CheckpointId origin() const { return sandbox.rollback_to.value_or(sandbox.head.value()); }
  bool drops_present() const { return sandbox.rollback_to && !sandbox.lifecycle.durable; }

  // The half of a step that the node does.
  bool act(Step step) {
    if (step == Step::start && !vm) vm = Vm();
    if (step == Step::pause && drops_present()) return true;
    if (step == Step::pause && !vm.value().alive) return false;
    if (step == Step::pause || step == Step::salvage) {
      kept[must(CheckpointId::parse(fmt::format("{:04}", kept.size())))] = vm.value().state;
    }
    if (step == Step::release || step == Step::resume) {
      RC_ASSERT(kept.at(sandbox.head.value()) == acknowledged);
      vm.reset();
    }
    if (step == Step::resume) vm = Vm{kept.at(origin())};
    if (step == Step::destroy) {
      RC_ASSERT(may_end);
      vm.reset();
    }
    return true;
  }

  void record_failure(Step step) {
    if (step == Step::pause) record_failed_pause(sandbox, "it failed");
    if (step == Step::resume) record_failed_resume(sandbox, "it failed", now);
  }

  void record(Step step) {
    switch (step) {
      case Step::move: RC_FAIL("its node is not being drained");
      case Step::none: break;
      case Step::start: sandbox.state = SandboxState::running; break;
      case Step::time_out:
        if (!sandbox.lifecycle.pause_on_timeout) return record(Step::expire);
        [[fallthrough]];
      case Step::doze:
        seen.idle = false;
        wish_paused(sandbox, {});
        break;
      case Step::abandon:
      case Step::declare_lost:
      case Step::expire: sandbox.wanted = Wanted::gone; break;
      case Step::pause:
        if (drops_present()) acknowledged = kept.at(*sandbox.rollback_to);
        record_paused(sandbox, drops_present() ? *sandbox.rollback_to : newest(), now);
        break;
      case Step::salvage: record_crash(sandbox, newest(), "it died", now); break;
      case Step::fall_back: RC_FAIL("no disk is ever lost here");
      case Step::release: seen.vm = VmReport::none; break;
      case Step::resume:
        acknowledged = kept.at(origin());
        record_resumed(sandbox, origin(), Contents::full, now);
        seen.vm = VmReport::none;
        break;
      case Step::destroy: sandbox.state = SandboxState::ended; seen.vm = VmReport::none;
    }
  }

  WallTime now;
  int writes = 0;
};

TEST(Plan, AfterAnyHistoryItSettlesWithEveryAcknowledgedWriteAndNoSpareVm) {
  EXPECT_TRUE(rc::check([] {
    for (int history = 0; history < 100; ++history) {
      Lifecycle lifecycle{.durable = *rc::gen::weightedElement<bool>({{4, true}, {1, false}})};
      if (*rc::gen::arbitrary<bool>()) lifecycle.pause_on_timeout = Contents::full;
      if (*rc::gen::arbitrary<bool>()) lifecycle.paused_retention = 1h;
      World world(lifecycle);
      using enum Event;
      const auto event = rc::gen::weightedElement<Event>({{8, write},
                                                          {4, pause},
                                                          {6, resume},
                                                          {2, roll_back},
                                                          {1, kill},
                                                          {3, vmm_dies},
                                                          {3, server_dies},
                                                          {3, step_fails},
                                                          {1, time_passes},
                                                          {1, idles},
                                                          {8, look},
                                                          {30, step}});
      for (const Event each : *rc::gen::container<std::vector<Event>>(event)) world.suffer(each);
      for (int steps = 0; steps < 12; ++steps) {
        world.look();
        world.take(world.next());
      }
      world.look();
      RC_ASSERT(world.next() == Step::none);

      const Sandbox& sandbox = world.sandbox;
      if (sandbox.is_running()) {
        RC_ASSERT(world.vm.value().alive);
        RC_ASSERT(world.vm->state == world.acknowledged);
        continue;
      }
      RC_ASSERT(!world.vm);
      if (sandbox.is_paused()) {
        RC_ASSERT(world.kept.at(*sandbox.head) == world.acknowledged);
      } else {
        RC_ASSERT(sandbox.state == SandboxState::ended);
      }
    }
  }));
}

TEST(Plan, DestroysWhatTheNodeStillHoldsOfAnEndedSandbox) {
  Sandbox sandbox = World({}).sandbox;
  sandbox.wanted = Wanted::gone;
  sandbox.state = SandboxState::ended;
  EXPECT_EQ(plan(sandbox, {VmReport::alive}), Step::destroy);
  EXPECT_EQ(plan(sandbox, {VmReport::missing}), Step::none);
}

}  // namespace
}  // namespace airlock

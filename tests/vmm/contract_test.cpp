#include <csignal>

#include "storage/checkpoints.h"
#include "vmm/rig.h"

namespace airlock {
namespace {

using testing::HasSubstr;

Task<std::string> death_of(Guest guest) {
  Condition died;
  guest->on_death([&] { died.notify_all(); });
  while (!guest->death()) co_await died.wait();
  guest->on_death({});
  co_return *guest->death();
}

std::string state_of(const Rig& rig, const CheckpointId& checkpoint) {
  return rig.host().layout.checkpoint(checkpoint) + "/state";
}

}  // namespace

VMM_TEST(ClonesShareNothingThatTheyWrite) {
  const auto first = co_await rig.restore();
  const auto second = co_await rig.restore();
  co_await sh(first, "echo memory >/dev/shm/mark; echo disk >/mark; sync");
  const auto third = co_await rig.restore();
  for (const auto& other : {second, third}) {
    EXPECT_EQ(co_await sh(other, "cat /dev/shm/mark /mark 2>/dev/null; echo none"), "none\n");
  }
}

VMM_TEST(ClonesHaveTheHostsTimeAndRandomNumbersOfTheirOwn) {
  const auto first = co_await rig.restore();
  const auto second = co_await rig.restore();
  const auto* draw = "head -c 16 /dev/urandom | od -An -tx1";
  EXPECT_NE(co_await sh(first, draw), co_await sh(second, draw));

  const auto before = wall_now();
  const auto guest_time = from_unix_ms(std::stoll(co_await sh(first, "date +%s%3N")));
  const auto slack = patient_deadline(1s) - steady_now();
  EXPECT_GT(guest_time, before - slack);
  EXPECT_LT(guest_time, wall_now() + slack);
}

VMM_TEST(ACheckpointHoldsMemoryProcessesAndUnsyncedWritesWhileItsSourceRunsOn) {
  const auto source = co_await rig.restore();
  const auto pid = co_await sh(source, "sleep infinity &>/dev/null & echo $!");
  co_await sh(source, "echo one >/dev/shm/memory; echo two >/unsynced");
  const auto checkpoint = must(co_await rig.checkpoint(source));
  co_await sh(source, "echo later | tee /dev/shm/memory /unsynced; sync");

  const auto clone = co_await rig.restore(checkpoint);
  EXPECT_EQ(co_await sh(clone, "cat /dev/shm/memory /unsynced; pgrep -x sleep"),
            "one\ntwo\n" + pid);
}

VMM_TEST(EachCheckpointOfASeriesIsWholeWithoutTheOthers) {
  const auto source = co_await rig.restore();
  co_await sh(source, "head -c 1M /dev/urandom >/dev/shm/early");
  const auto first = must(co_await rig.checkpoint(source));
  co_await sh(source, "head -c 1M /dev/urandom >/dev/shm/late");
  const auto second = must(co_await rig.checkpoint(source));
  must(remove_tree(rig.host().layout.checkpoint(first)));

  const auto* digest = "md5sum /dev/shm/early /dev/shm/late";
  EXPECT_EQ(co_await sh(co_await rig.restore(second), digest), co_await sh(source, digest));
}

VMM_TEST(ACheckpointAfterOneThatWasNotCommittedIsWhole) {
  const auto source = co_await rig.restore();
  co_await sh(source, "head -c 1M /dev/urandom >/dev/shm/data");
  const auto lost = CheckpointId::generate();
  must(co_await source->vm().checkpoint(must(storage::draft_checkpoint(rig.host().layout, lost))));
  must(storage::abandon_checkpoint(rig.host().layout, lost));

  const auto clone = co_await rig.restore(must(co_await rig.checkpoint(source)));
  EXPECT_EQ(co_await sh(clone, "md5sum /dev/shm/data"),
            co_await sh(source, "md5sum /dev/shm/data"));
}

VMM_TEST(AFailedCheckpointSaysWhyAndLeavesTheVmRunning) {
  const auto guest = co_await rig.restore();
  const auto nowhere = rig.host().layout.checkpoints() + "/missing";
  EXPECT_THAT(co_await guest->vm().checkpoint(nowhere), FailsWith(Code::not_found, nowhere));
  EXPECT_EQ(co_await sh(guest, "echo alive"), "alive\n");
}

VMM_TEST(WhatTheGuestSyncedSurvivesItsVmm) {
  const auto guest = co_await rig.restore();
  co_await sh(guest, "echo kept >/file; sync /file /");
  must(co_await guest->vm().kill());
  const auto again = co_await rig.boot(rig.host().layout.vm_files(guest->machine().id) + "/disk");
  EXPECT_EQ(co_await sh(again, "cat /file"), "kept\n");
}

VMM_TEST(AnAdoptedVmKeepsItsProcessesAndCanBeCheckpointed) {
  const auto original = co_await rig.restore();
  const auto pid = co_await sh(original, "sleep infinity &>/dev/null & echo $!");
  // The old session ends in the middle of its output.
  const auto chatter = co_await start_line(original, "exec timeout 5 yes");
  must(co_await chatter->receive());

  const auto adopted = co_await rig.adopt(original);
  EXPECT_EQ(co_await sh(adopted, "pgrep -x sleep"), pid);
  const auto clone = co_await rig.restore(must(co_await rig.checkpoint(adopted)));
  EXPECT_EQ(co_await sh(clone, "pgrep -x sleep"), pid);
}

VMM_TEST(AVmThatHasEndedIsAdoptedAsDead) {
  const auto original = co_await rig.restore();
  must(co_await original->vm().kill());
  EXPECT_TRUE((co_await rig.adopt(original))->death());
}

VMM_TEST(AKilledVmmFailsItsCallsSaysWhyAndTouchesNoOther) {
  const auto victim = co_await rig.restore();
  const auto neighbour = co_await rig.restore();
  const auto waiting = co_await start_line(victim, "sleep infinity");
  kill(rig.pid_of(victim), SIGKILL);
  EXPECT_THAT(co_await output_of(*waiting), FailsWith(Code::gone, "killed by signal 9"));
  EXPECT_EQ(co_await sh(neighbour, "echo alive"), "alive\n");
}

VMM_TEST(AKernelPanicEndsTheVmAndIsQuoted) {
  const auto guest = co_await rig.restore();
  const auto crash = co_await start_line(guest, "sleep 0.5; echo c >/proc/sysrq-trigger");
  EXPECT_THAT(co_await death_of(guest), HasSubstr("Kernel panic"));
}

VMM_TEST(ADamagedCheckpointIsNeverRun) {
  const auto checkpoint = must(co_await rig.checkpoint(co_await rig.restore()));
  const auto state = must(read_file(state_of(rig, checkpoint)));
  must(replace_file(state_of(rig, checkpoint), state.substr(0, state.size() / 2), 0444,
                    Durability::survives_process));

  const auto clone =
      co_await rig.launch(checkpoint, storage::checkpoint_disk(rig.host().layout, checkpoint));
  const auto why = clone ? co_await death_of(*clone) : clone.error().message;
  EXPECT_THAT(to_lower(why), HasSubstr("load"));
}

}  // namespace airlock

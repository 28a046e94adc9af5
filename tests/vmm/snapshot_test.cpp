#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "storage/checkpoints.h"
#include "vmm/rig.h"

// What the guest, its callers and its neighbours see while a checkpoint is taken, or fails.
namespace airlock {
namespace {

Task<void> checkpoint_often(Rig& rig, Guest guest, int times) {
  for (int round = 0; round < times; ++round) {
    must(co_await rig.checkpoint(guest));
    // Some follow each other at once, before the channel has found its feet.
    if (round % 2 == 0) co_await sh(guest, "true");
  }
  co_await sh(guest, "touch /dev/shm/enough");
}

Task<void> kill_soon(pid_t pid) {
  co_await sleep_until(patient_deadline(200ms));
  kill(pid, SIGKILL);
}

size_t count_files(const std::string& folder) { return must(list_folder(folder)).size(); }

}  // namespace

VMM_TEST(OutputStreamedAcrossCheckpointsArrivesWhole) {
  const auto guest = co_await rig.restore();
  const auto counter = co_await start_line(guest,
                                           "for ((n = 0; ; n += 5000)); do seq $n $((n + 4999)); "
                                           "[[ -e /dev/shm/enough ]] && break; done");
  std::optional<Result<std::string>> received;
  co_await both(store(output_of(*counter), received), checkpoint_often(rig, guest, 5));

  const auto output = must(std::move(*received));
  std::string expected;
  size_t lines = 0;
  while (expected.size() < output.size() || lines % 5000 != 0)
    expected += fmt::format("{}\n", lines++);
  EXPECT_GT(lines, 5000U);
  EXPECT_TRUE(output == expected) << "a byte was lost or repeated in " << lines << " lines";
}

VMM_TEST(AHostThatOnlyListensHearsFromTheGuestAfterACheckpoint) {
  const auto guest = co_await rig.restore();
  const auto sleeper = co_await start_line(guest, "sleep 5; echo awake");
  must(co_await rig.checkpoint(guest));
  EXPECT_EQ(must(co_await output_of(*sleeper)), "awake\n");
}

VMM_TEST(AForkOfAForkHasWhatEachAncestorWrote) {
  auto guest = co_await rig.restore();
  std::string digests;
  for (const auto* name : {"a", "b", "c"}) {
    digests += co_await sh(
        guest, fmt::format("cd /dev/shm; head -c 1M /dev/urandom >{0}; md5sum {0}", name));
    const auto checkpoint = must(co_await rig.checkpoint(guest));
    co_await sh(guest, "rm /dev/shm/?");
    guest = co_await rig.restore(checkpoint);
  }
  EXPECT_EQ(co_await sh(guest, "cd /dev/shm; md5sum ?"), digests);
}

VMM_TEST(EachOfAChainOfCheckpointsHasItsOwnInstantWhateverAttemptsCameBetween) {
  const auto guest = co_await rig.restore();
  const auto fill = [&](char with) {
    return sh(guest, fmt::format("tr '\\0' {} </dev/zero | dd of=/dev/shm/x bs=64k count=16 "
                                 "iflag=fullblock conv=notrunc status=none; md5sum /dev/shm/x",
                                 with));
  };
  std::vector<std::pair<CheckpointId, std::string>> taken;
  for (const char with : {'a', 'b', 'a'}) {
    const auto digest = co_await fill(with);
    if (with == 'b') {
      const auto lost = CheckpointId::generate();
      must(co_await guest->vm().checkpoint(
          must(storage::draft_checkpoint(rig.host().layout, lost))));
      must(storage::abandon_checkpoint(rig.host().layout, lost));
    }
    taken.emplace_back(must(co_await rig.checkpoint(guest)), digest);
  }
  for (const auto& [checkpoint, digest] : taken) {
    EXPECT_EQ(co_await sh(co_await rig.restore(checkpoint), "md5sum /dev/shm/x"), digest);
  }
}

size_t count_differing_pages(const std::string& one, const std::string& other) {
  std::ifstream first(one), second(other);
  std::array<char, 4096> page{}, other_page{};
  size_t count = 0;
  while (first.read(page.data(), page.size()) && second.read(other_page.data(), page.size())) {
    count += page != other_page ? 1 : 0;
  }
  EXPECT_TRUE(first.eof());
  return count;
}

VMM_TEST(AFrozenGuestStaysSoThroughCheckpointsAndRunsOnWhenThawed) {
  const auto guest = co_await rig.restore();
  const auto counter = co_await start_line(
      guest, "until [[ -e /over ]]; do echo $((n++)) >/dev/shm/count; done; echo done");
  co_await sh(guest, "until [[ -e /dev/shm/count ]]; do sleep 0.1; done");
  const auto busy = guest->vm().cpu_time();
  must(co_await guest->freeze());
  const auto memory_of = [&](const CheckpointId& id) {
    return rig.host().layout.checkpoint(id) + "/memory";
  };
  const auto first = must(co_await rig.checkpoint(guest));
  // Firecracker queues a vsock reset for the guest at each snapshot.
  EXPECT_LE(
      count_differing_pages(memory_of(must(co_await rig.checkpoint(guest))), memory_of(first)), 2);
  must(co_await guest->thaw());
  co_await sh(guest, "touch /over");
  EXPECT_EQ(must(co_await output_of(*counter)), "done\n");
  EXPECT_GT(guest->vm().cpu_time().value(), busy.value());
  EXPECT_EQ(co_await sh(co_await rig.restore(first), "ls /dev/shm"), "count\n");
}

VMM_TEST(ASnapshotThatTheVmmCannotWriteIsQuotedAndCostsNothing) {
  const auto guest = co_await rig.restore();
  const auto neighbour = co_await rig.restore();
  const auto digest =
      co_await sh(guest, "head -c 1M /dev/urandom >/dev/shm/data; md5sum /dev/shm/data");
  const auto waiting =
      co_await start_line(guest, "until [[ -e /over ]]; do sleep 1; done; echo still here");

  const auto folder = rig.host().layout.vm_files(guest->machine().id);
  const auto descriptors = fmt::format("/proc/{}/fd", rig.pid_of(guest));
  const auto open_before = count_files(descriptors);
  EXPECT_EQ(chmod(folder.c_str(), S_ISGID | 0700), 0);
  for (int round = 0; round < 8; ++round) {
    EXPECT_THAT(co_await rig.checkpoint(guest), FailsWith(Code::internal, "Permission denied"));
  }
  EXPECT_EQ(chmod(folder.c_str(), S_ISGID | 0750), 0);

  co_await sh(guest, "touch /over");
  EXPECT_EQ(must(co_await output_of(*waiting)), "still here\n");
  EXPECT_LE(count_files(descriptors), open_before + 2);
  EXPECT_EQ(co_await sh(neighbour, "echo alive"), "alive\n");
  const auto clone = co_await rig.restore(must(co_await rig.checkpoint(guest)));
  EXPECT_EQ(co_await sh(clone, "md5sum /dev/shm/data"), digest);
}

VMM_TEST(AVmmKilledDuringACheckpointFailsItAndTouchesNoOther) {
  const auto victim = co_await rig.restore();
  const auto neighbour = co_await rig.restore();
  const auto waiting = co_await start_line(victim, "sleep infinity");
  // Stopped, it cannot finish before the kill.
  kill(rig.pid_of(victim), SIGSTOP);
  std::optional<Result<CheckpointId>> checkpoint;
  co_await both(store(rig.checkpoint(victim), checkpoint), kill_soon(rig.pid_of(victim)));

  EXPECT_FALSE(*checkpoint);
  EXPECT_THAT(co_await output_of(*waiting), FailsWith(Code::gone, "killed by signal 9"));
  const auto clone = co_await rig.restore(must(co_await rig.checkpoint(neighbour)));
  EXPECT_EQ(co_await sh(clone, "echo alive"), "alive\n");
}

}  // namespace airlock

#include "supervisor/machine.h"

#include <thread>

#include "base/clock.h"

namespace airlock::supervisor {
namespace {

struct Reading {
  Deadline time;
  uint64_t cycles = 0;
};

// The tightest of several tries, since any one may be interrupted.
Reading read_time_and_cycles() {
  Reading best;
  auto tightest = Duration::max();
  for (int attempt = 0; attempt < 16; ++attempt) {
    const auto before = steady_now();
    const uint64_t cycles = __builtin_ia32_rdtsc();
    const auto spread = steady_now() - before;
    if (spread >= tightest) continue;
    tightest = spread;
    best = {before + spread / 2, cycles};
  }
  return best;
}

uint64_t measure_tsc_khz() {
  const auto start = read_time_and_cycles();
  std::this_thread::sleep_for(50ms);
  const auto end = read_time_and_cycles();
  return (end.cycles - start.cycles) * 1'000'000 / ((end.time - start.time) / 1ns);
}

}  // namespace

std::string socket_name(Door door) {
  return door == Door::control ? "control.sock" : "channel.sock";
}

std::string kernel_arguments(Backend backend) {
  // A panic ends the VMM at once. Huge pages would make a clone copy 2 MiB for each page it writes.
  const std::string common =
      "console=ttyS0 loglevel=2 panic=-1 pci=off nomodeset i8042.noaux i8042.nomux i8042.dumbkbd "
      "transparent_hugepage=madvise nowatchdog no_timer_check cryptomgr.notests audit=0 ";
  switch (backend) {
    case Backend::firecracker: return common + "reboot=k airlock.channel=vsock";
    case Backend::qemu_kvm: return common + "reboot=t airlock.channel=serial";
    case Backend::qemu_emulated: break;
  }
  // An emulated guest reads the host's cycle counter, and hangs if left to measure its rate. The
  // emulator does not speculate, so mitigations would only slow it.
  static const uint64_t khz = measure_tsc_khz();
  return common + fmt::format(
                      "reboot=t airlock.channel=serial tsc_early_khz={} tsc=reliable "
                      "mitigations=off init_on_alloc=0",
                      khz);
}

}  // namespace airlock::supervisor

#include "node/vigil.h"

#include <algorithm>

namespace airlock::node {
namespace {

// Of one CPU. An idle guest's timers and our own calls stay well below it.
constexpr double busy_share = 0.1;

Duration interval_for(std::chrono::milliseconds limit) {
  return limit == 0ms ? 10s : std::clamp<Duration>(limit / 4, 500ms, 10s);
}

Task<void> notice_computing(Instance& instance, Duration interval) {
  for (;;) {
    const Deadline began = steady_now();
    const auto before = instance.vm().cpu_time();
    co_await sleep_for(interval);
    const auto after = instance.vm().cpu_time();
    // A checkpoint is the VMM's own work, and must not be a reason for the next.
    if (instance.last_disturbed() >= began) continue;
    if (!before || !after || *after - *before > busy_share * (steady_now() - began)) {
      instance.activity().touch();
    }
  }
}

// Calls that are cut say nothing either way, so it asks again.
Task<void> await_answer(Instance& instance) {
  pb::Request ping;
  ping.mutable_ping();
  for (;; co_await sleep_for(1s)) {
    const auto answer = co_await call(instance, ping);
    if (answer || answer.error().code == Code::exhausted) co_return;
  }
}

Task<void> notice_silence(Instance& instance, std::chrono::milliseconds hung_after) {
  if (hung_after == 0ms) co_await forever();
  for (;;) {
    // A ping wakes the VMM and the guest, and is most of what an idle sandbox costs beyond them.
    co_await sleep_for(std::clamp<Duration>(hung_after / 10, 500ms, 30s));
    const Deadline began = steady_now();
    const auto first =
        co_await race(await_answer(instance), sleep_until(patient_deadline(hung_after)));
    if (first == Winner::second && instance.last_disturbed() < began) co_return;
  }
}

Task<void> until_silent(Instance& instance, const LifecycleSettings& settings) {
  co_await race(notice_computing(instance, interval_for(settings.idle_pause)),
                notice_silence(instance, settings.hung_after));
}

Task<void> watch(std::shared_ptr<Instance> instance, LifecycleSettings settings) {
  const auto first = co_await race(instance->until_hung_up(), until_silent(*instance, settings));
  if (first == Winner::first) co_return;
  instance->declare_dead(fmt::format("the guest answered nothing for {} s{}",
                                     settings.hung_after / 1s, instance->vm().last_words()));
}

}  // namespace

void keep_vigil(const Executor& executor, const std::shared_ptr<Instance>& instance,
                const LifecycleSettings& settings) {
  if (!instance->death()) spawn(executor, watch(instance, settings));
}

}  // namespace airlock::node

#include "guest/metrics.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/text.h"
#include "guest/limits.h"
#include "guest/system/counters.h"

namespace airlock::guest {

CpuTimes CpuTimes::parse(std::string_view proc_stat) {
  // The columns: user, nice, system, idle, iowait, irq, softirq, steal.
  constexpr size_t idle = 3, iowait = 4, columns = 8;
  CpuTimes times;
  for (const auto line : split(proc_stat, '\n')) {
    if (!line.starts_with("cpu")) break;
    if (!line.starts_with("cpu ")) {
      ++times.cpu_count;
      continue;
    }
    const auto fields = split(trim(line.substr(3)), ' ');
    for (size_t column = 0; column < std::min(columns, fields.size()); ++column) {
      const uint64_t ticks = parse_integer<uint64_t>(fields[column]).value_or(0);
      times.total += ticks;
      if (column != idle && column != iowait) times.busy += ticks;
    }
  }
  return times;
}

float CpuTimes::percent_used_since(const CpuTimes& earlier) const {
  if (total <= earlier.total || busy < earlier.busy) return 0;
  const auto used = static_cast<float>(busy - earlier.busy);
  return std::min(100.F, 100.F * used / static_cast<float>(total - earlier.total));
}

// None of this waits for a disk, so it can run on the loop.
Result<pb::Metrics::Sample> Metrics::measure(CpuTimes& times) const {
  TRY_LET(cpu, read_file("/proc/stat"));
  TRY_LET(memory, read_file("/proc/meminfo"));
  struct statvfs disk{};
  if (statvfs("/", &disk) != 0) return fail_errno("measure the disk");
  const auto bytes = [&](std::string_view name) {
    return find_counter(memory, name).value_or(0) * KiB;
  };
  times = CpuTimes::parse(cpu);

  pb::Metrics::Sample sample;
  sample.set_unix_ms(unix_ms(wall_now()));
  sample.set_cpu_count(times.cpu_count);
  sample.set_cpu_used_percent(times.percent_used_since(times_));
  sample.set_memory_total(bytes("MemTotal:"));
  sample.set_memory_used(sample.memory_total() - bytes("MemAvailable:"));
  sample.set_memory_cache(bytes("Cached:"));
  sample.set_disk_total(disk.f_blocks * disk.f_frsize);
  sample.set_disk_used((disk.f_blocks - disk.f_bavail) * disk.f_frsize);
  return sample;
}

Task<void> Metrics::keep_sampling(std::shared_ptr<Metrics> self) {
  for (;;) {
    while (steady_now() < self->next_sample_) {
      co_await self->restarted_.wait_until(self->next_sample_);
    }
    self->next_sample_ = deadline_in(metrics_interval);
    CpuTimes times;
    auto sample = self->measure(times);
    if (!sample) continue;
    self->times_ = times;
    if (self->history_.size() == max_metrics_samples) self->history_.pop_front();
    self->history_.push_back(std::move(*sample));
  }
}

void Metrics::restart() {
  history_.clear();
  next_sample_ = deadline_in(1s);
  restarted_.notify_all();
}

Result<pb::Metrics> Metrics::report(const pb::GetMetrics& call) const {
  CpuTimes times;
  TRY_LET(sample, measure(times));
  pb::Metrics metrics;
  if (call.with_history()) metrics.mutable_samples()->Add(history_.begin(), history_.end());
  *metrics.add_samples() = std::move(sample);
  return metrics;
}

}  // namespace airlock::guest

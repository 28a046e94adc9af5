#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>

#include "base/condition.h"
#include "channel/guest.pb.h"

namespace airlock::guest {

struct CpuTimes {
  static CpuTimes parse(std::string_view proc_stat);
  float percent_used_since(const CpuTimes& earlier) const;

  uint32_t cpu_count = 0;
  uint64_t busy = 0;
  uint64_t total = 0;
};

// The sandbox's use of its machine over the last hour.
class Metrics {
 public:
  // Takes a sample soon after each restart(), and at every interval after it.
  static Task<void> keep_sampling(std::shared_ptr<Metrics> self);

  // Forgets the history. The first sample is taken later, so that it delays no first command.
  void restart();

  Result<pb::Metrics> report(const pb::GetMetrics& call) const;

 private:
  Result<pb::Metrics::Sample> measure(CpuTimes& times) const;

  std::deque<pb::Metrics::Sample> history_;
  CpuTimes times_;  // At the newest sample.
  Deadline next_sample_ = Deadline::max();
  Condition restarted_;
};

}  // namespace airlock::guest

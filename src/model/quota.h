#pragma once

#include <optional>

#include "base/clock.h"
#include "base/result.h"

namespace airlock {

// A project's limits, over all nodes. A paused sandbox counts only for its storage.
struct Quota {
  std::optional<int64_t> sandboxes;
  std::optional<int64_t> vcpus;
  std::optional<int64_t> memory_mib;
  std::optional<int64_t> storage_mib;
  std::optional<int64_t> creates_per_second;

  bool limits_running() const { return sandboxes || vcpus || memory_mib; }
};

struct Usage {
  int64_t sandboxes = 0;
  int64_t vcpus = 0;
  int64_t memory_mib = 0;
};

// All of these give Code::exhausted. The usage includes what is asked for.
Result<void> check_usage(const Quota& quota, const Usage& usage);
Result<void> check_storage(const Quota& quota, int64_t stored_mib);

// Each create moves `paid_until` on by its share of a second, up to a second ahead of now. A fork
// of many is let through whole, and paid for afterwards.
Result<std::chrono::microseconds> pay_for_creates(int64_t per_second, size_t count,
                                                  std::chrono::microseconds paid_until,
                                                  WallTime now);

}  // namespace airlock

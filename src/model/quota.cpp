#include "model/quota.h"

#include <algorithm>

namespace airlock {
namespace {

Result<void> check(std::optional<int64_t> limit, int64_t used, std::string_view what) {
  if (!limit || used <= *limit) return ok();
  return fail(Code::exhausted, "the project's quota is {} {}, and this would make it {}", *limit,
              what, used);
}

}  // namespace

Result<void> check_usage(const Quota& quota, const Usage& usage) {
  TRY(check(quota.sandboxes, usage.sandboxes, "running sandboxes"));
  TRY(check(quota.vcpus, usage.vcpus, "vCPUs"));
  return check(quota.memory_mib, usage.memory_mib, "MiB of memory");
}

Result<void> check_storage(const Quota& quota, int64_t stored_mib) {
  if (!quota.storage_mib || stored_mib < *quota.storage_mib) return ok();
  return fail(Code::exhausted,
              "the project's quota is {} MiB of storage, and its checkpoints take {} MiB: delete "
              "sandboxes, checkpoints, snapshots or templates, or drop the cache of builds with "
              "`airlock template prune`",
              *quota.storage_mib, stored_mib);
}

Result<std::chrono::microseconds> pay_for_creates(int64_t per_second, size_t count,
                                                  std::chrono::microseconds paid_until,
                                                  WallTime now) {
  const std::chrono::microseconds present = now.time_since_epoch();
  if (per_second > 0) {
    const auto share = std::chrono::microseconds(1s) / per_second;
    const auto from = std::max(paid_until, present);
    if (from + share <= present + 1s) return from + share * static_cast<int64_t>(count);
  }
  return fail(Code::exhausted, "the project's quota is {} creates a second", per_second);
}

}  // namespace airlock

#pragma once

#include <optional>

#include "model/egress/decision.h"
#include "model/ids.h"

namespace airlock {

inline constexpr size_t max_decisions_per_sandbox = 10'000;

struct AuditEntry {
  int64_t number = 0;  // Later entries have higher ones.
  SandboxId sandbox;
  egress::Decision decision;
};

struct AuditQuery {
  std::optional<SandboxId> sandbox;
  bool only_refusals = false;
  int64_t before = INT64_MAX;  // An entry's number.
  size_t limit = 1000;
};

}  // namespace airlock

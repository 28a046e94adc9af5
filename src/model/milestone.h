#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/sandbox.h"

namespace airlock {

// A sandbox has begun or ceased to run, as an operator is told of it.
struct Milestone {
  std::string_view event;  // started, resumed, paused, crashed or ended
  std::string_view cause;  // A stable word for the reason.
  std::string reason;      // "it reached its timeout"

  bool operator==(const Milestone&) const = default;
};

// What lies between two records of one sandbox that are a step apart.
std::optional<Milestone> milestone_between(const Sandbox& before, const Sandbox& after);

// Every event with each of its usual causes.
std::vector<std::vector<std::string_view>> usual_milestones();

}  // namespace airlock

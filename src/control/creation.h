#pragma once

#include "control/parts.h"
#include "model/templates/template.h"

// What creates, forks and builds share in making a sandbox.
namespace airlock::control {

Sandbox new_sandbox(ProjectId project, const Template& source, NodeId node,
                    std::optional<std::chrono::seconds> timeout, WallTime now);

// Turns the reconciler's outcome for a new sandbox into its maker's.
Result<Sandbox> started(const Outcome& outcome);

// `record` stores the wish and gives it back, or gives an earlier sandbox to stand in for it.
Task<Result<Sandbox>> start_new(const Parts& parts, const Sandbox& wish,
                                std::function<Result<Sandbox>(database::Connection&)> record);

}  // namespace airlock::control

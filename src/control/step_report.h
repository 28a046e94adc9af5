#pragma once

#include "model/plan.h"

namespace airlock::control {

// Tells the log and the metrics of a step that the reconciler has taken, and of what it led to.
void report_step(Step step, const Sandbox& before, const Result<std::optional<Sandbox>>& after,
                 Duration took);

}  // namespace airlock::control

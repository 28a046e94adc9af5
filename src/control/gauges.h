#pragma once

#include "base/metrics.h"
#include "base/task.h"

namespace airlock::control {

class Control;

// What the database and the nodes hold now. Every replica gives the same.
Task<Result<void>> add_gauges(Control& control, metrics::Page& page);

}  // namespace airlock::control

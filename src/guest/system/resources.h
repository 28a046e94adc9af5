#pragma once

#include <string>

#include "base/result.h"

namespace airlock::guest {

// Keeps enough CPU, memory and pids for us to answer whatever the workload does, and sets the
// limits that commands inherit. Call it before any thread is made. Gives the workload's cgroup.
//
// The OOM killer never picks pid 1, so neither we nor our children need an oom_score_adj.
Result<std::string> divide_resources();

}  // namespace airlock::guest
